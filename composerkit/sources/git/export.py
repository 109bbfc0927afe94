"""An earlier commit's files in a folder of their own. The repository is only read."""

from pathlib import Path

from composerkit.core.errors import Failure, WrongUsage
from composerkit.sources import ci
from composerkit.sources.git.command import HOOK_VARIABLES, Git, git_root, repository_prefix
from composerkit.sources.git.commit import SUBMODULE, tree_entries


def merge_base(root: Path, ref: str) -> str:
    if not git_root(root):
        raise WrongUsage(f"--base needs a git repository, and {root} is in none.")
    named = Git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    advice = f"A shallow clone needs its history: {ci.current().history_advice}."
    if not (commit := named.output(0, 1).strip()):
        raise WrongUsage(f"This clone has no commit `{ref}`. Fetch it first. {advice}")
    if not (base := Git(root, "merge-base", commit, "HEAD").output(0, 1).strip()):
        raise Failure(f"`{ref}` and HEAD have no commit in common here. {advice}")
    return base


def export(root: Path, commit: str, folder: Path) -> Path:
    """With the submodules that are checked out here. Gives the place of `root` in the new folder."""

    def git(*args: str) -> str:
        return Git(folder, "-c", "core.hooksPath=/dev/null", *args, unset=HOOK_VARIABLES).output()

    top = git_root(root) or root
    folder.mkdir(parents=True, exist_ok=True)
    git("clone", "--quiet", "--shared", "--no-checkout", "--", str(top), ".")
    git("checkout", "--quiet", "--detach", commit)
    for path, (mode, its_commit) in tree_entries(git("ls-tree", "-r", "-z", commit)).items():
        if mode == SUBMODULE and (top / path / ".git").exists():
            export(top / path, its_commit, folder / path)
    return folder / repository_prefix(root)
