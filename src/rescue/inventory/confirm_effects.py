"""Check one effect that a transcript reports against what the remote has."""

from msgspec import Struct
from msgspec.structs import replace

from rescue.inventory.forge.query import ForgeAnswer, Ticket
from rescue.inventory.repository import Remotes
from rescue.journal.effects.model import Effect


def effect_of_ticket(ticket: Ticket, attempt_id: str = "") -> Effect:
    return Effect(ticket.kind, "confirmed", ticket.url, ticket.branch, ticket.title, ticket.state, attempt_id)


class Confirmer(Struct):
    answer: ForgeAnswer
    remotes: Remotes
    run_start: float
    explained_urls: set[str] = set()  # so that no ticket is credited to two commands

    def confirm_all(self, effects: list[Effect]) -> list[Effect]:
        """Return the effects as the remote has them, without those that it shows never happened."""
        # An effect that has a URL has the first claim to its ticket.
        for effect in effects:
            if effect.url:
                self.explained_urls.add(effect.url)
            if ticket := self.answer.item_at(effect.url):
                self.explained_urls.add(ticket.url)

        return list(filter(None, map(self._confirm, effects)))

    def _confirm(self, effect: Effect) -> Effect | None:
        if effect.kind in ("pr", "issue"):
            return self._confirm_ticket(effect)
        if effect.kind in ("push", "tag"):
            return self._confirm_ref(effect)
        if effect.kind == "release" and effect.ref in self.answer.releases:
            self.explained_urls.add(self.answer.releases[effect.ref])
            return replace(effect, certainty="confirmed", url=self.answer.releases[effect.ref])
        return effect

    def _confirm_ticket(self, effect: Effect) -> Effect:
        ticket = self.answer.item_at(effect.url) if effect.url else self._find_ticket(effect)
        if ticket:
            self.explained_urls.add(ticket.url)
            return replace(effect_of_ticket(ticket, effect.attempt), ref=ticket.branch or effect.ref)
        if self.answer.denies(effect.url):
            return replace(effect, state="gone")
        return effect

    def _find_ticket(self, effect: Effect) -> Ticket | None:
        """Find what a command made although its URL never reached the transcript."""
        tickets = [ticket for ticket in self.answer.items.values() if ticket.url not in self.explained_urls]
        tickets = [ticket for ticket in tickets if ticket.kind == effect.kind and ticket.created >= self.run_start]
        same_branch = [ticket for ticket in tickets if effect.ref and ticket.branch == effect.ref]
        same_title = [ticket for ticket in tickets if effect.title and ticket.title == effect.title]
        return min(same_branch or same_title, key=lambda ticket: ticket.number, default=None)

    def _confirm_ref(self, effect: Effect) -> Effect | None:
        if not effect.ref or self.remotes.not_checked:
            return effect
        if effect.kind == "push" and effect.ref in self.remotes.branches:
            return replace(effect, certainty="confirmed")
        if effect.ref in self.remotes.tags:
            # `git push origin v1` does not say that v1 is a tag.
            return replace(effect, kind="tag", certainty="confirmed")
        if effect.certainty == "unknown":
            # The command gave no answer and the remote has nothing, so it never happened.
            return None
        return replace(effect, state="gone")
