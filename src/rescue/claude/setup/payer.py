"""Who pays for a session's requests.

`claude -p` bills any API key that it finds in its environment, also one that the person declined in a terminal.
"""

from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from rescue.claude.setup.settings_files import Settings, listed, section

API_KEY = "ANTHROPIC_API_KEY"
_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_ENDPOINT = "ANTHROPIC_BASE_URL"
_KEPT_OF_A_KEY = 20  # its last characters, by which .claude.json lists it
# By the names of a transcript's `api-request-route` lines
_CREDENTIALS = {"login": "your Claude login", "key": "an API key", "token": f"the token in {_TOKEN}"}
_CLOUDS = {"bedrock": "Amazon Bedrock", "vertex": "Google Vertex AI", "foundry": "Microsoft Foundry"}
_DIRECT = "anthropic"
_OWN_ENDPOINT = "customEndpoint"


class Payer(Struct, frozen=True):
    """An empty field is not known."""

    provider: str = ""
    credential: str = ""

    @property
    def account(self) -> str:
        """Name what is billed, or return "" if that is not known."""
        return _CLOUDS.get(self.provider) or _CREDENTIALS.get(self.credential, "")

    @property
    def in_words(self) -> str:
        if self.account and self.provider == _OWN_ENDPOINT:
            return f"{self.account}, via {_ENDPOINT}"
        return self.account

    def differs_from(self, other: "Payer") -> bool:
        """Return whether the two are known to bill different accounts."""
        if not self.account or not other.account:
            return False
        # A login is the same through any proxy, but a gateway has keys of its own.
        is_another_gateway = self.credential != "login" and {self.provider, other.provider} == {_DIRECT, _OWN_ENDPOINT}
        return self.account != other.account or is_another_gateway


def variables_to_drop(had: Payer, environment: Mapping[str, str], state: Settings) -> list[str]:
    """Return the variables that would bill another account than the run's. `state` is .claude.json."""
    unwanted = []
    if had.credential != "key" and is_declined(environment, state):
        unwanted.append(API_KEY)
    if had.account and had.provider not in _CLOUDS:
        unwanted += [f"CLAUDE_CODE_USE_{cloud.upper()}" for cloud in _CLOUDS]
        if had.credential == "login":
            unwanted += [API_KEY, _TOKEN]
    # Without its own key, a gateway that the run never used would be sent the person's login.
    if had.provider == _DIRECT and any(environment.get(name) for name in unwanted if name in (API_KEY, _TOKEN)):
        unwanted.append(_ENDPOINT)
    return [name for name in dict.fromkeys(unwanted) if environment.get(name)]


def is_declined(environment: Mapping[str, str], state: Settings) -> bool:
    return _was_answered(environment, state, "rejected")


def is_approved(environment: Mapping[str, str], state: Settings) -> bool:
    return _was_answered(environment, state, "approved")


def _was_answered(environment: Mapping[str, str], state: Settings, answer: str) -> bool:
    key = environment.get(API_KEY, "").strip()
    return bool(key) and key[-_KEPT_OF_A_KEY:] in listed(section(state, "customApiKeyResponses"), answer)


def payer_of_a_session(environment: Mapping[str, str], status: Settings) -> Payer:
    """Work out who pays from a session's environment, and from what `claude auth status` says in it."""
    if not status.get("loggedIn"):
        return Payer()
    provider = str(status.get("apiProvider", ""))
    if provider != "firstParty":
        return Payer(provider)
    provider = _DIRECT
    if urlsplit(environment.get(_ENDPOINT, "")).hostname not in (None, "api.anthropic.com"):
        provider = _OWN_ENDPOINT

    key_source = status.get("apiKeySource", "none")
    if environment.get(_TOKEN):
        credential = "token"
    elif key_source in (API_KEY, "apiKeyHelper"):
        credential = "key"
    elif key_source == "none":
        credential = "login"
    else:
        credential = ""  # such as the key that a Console login makes
    return Payer(provider, credential)
