"""The forges that can be asked, and which one a repository is on."""

import os

from rescue.inventory.forge import github_target, gitlab_target
from rescue.inventory.forge.github import GitHub
from rescue.inventory.forge.gitlab import GitLab
from rescue.inventory.forge.query import Forge, ForgeAnswer, GitRemotes, Lookup, NotChecked, ask


def ask_the_forge(git: GitRemotes, question: Lookup) -> ForgeAnswer:
    try:
        return ask(_forge_of(git), question)
    except NotChecked as reason:
        return ForgeAnswer(not_checked=str(reason))


def _forge_of(git: GitRemotes) -> Forge:
    if not os.environ.get("GH_REPO") and (os.environ.get("GITLAB_REPO") or _is_on_gitlab(git)):
        return GitLab(gitlab_target.find_target(git))
    return GitHub(github_target.find_target(git))


def _is_on_gitlab(git: GitRemotes) -> bool:
    """Where one forge mirrors the other, origin decides."""
    for name in sorted(git.urls, key=lambda name: name != "origin"):
        if gitlab_target.is_on_gitlab(git.urls[name]):
            return True
        if github_target.is_on_github(git.urls[name]):
            return False
    return False
