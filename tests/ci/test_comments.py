"""The one comment, against a fake of GitLab's notes and GitHub's issue comments."""

import re

import pytest

from tests.support.network.json_server import JsonServer

ME, BOT, OTHER = {"id": 1, "type": "User"}, {"id": 2, "type": "Bot"}, {"id": 3, "type": "User"}


class Forge(JsonServer):
    def __init__(self, host, me):
        super().__init__()
        self._server.RequestHandlerClass = type(
            "Handler", (base := self._server.RequestHandlerClass,), {"do_PUT": base.respond}
        )
        self.on_gitlab, self.me, self.comments, self.loses_an_answer = host == "gitlab", me, [], False
        self.author = "author" if self.on_gitlab else "user"

    def add(self, body, author):
        self.comments.append({"id": len(self.comments) + 1, "body": body, self.author: author})
        return self.comments[-1]

    def answer(self, verb, path, query, body):
        thread = "/projects/5/merge_requests/7/notes" if self.on_gitlab else "/repos/acme/dags/issues/7/comments"
        edit = f"PUT {thread}" if self.on_gitlab else "PATCH /repos/acme/dags/issues/comments"
        if self.tokens[-1] != "Bearer s3cret":
            return 401, {"message": "Bad credentials"}
        if len(body.get("body", "")) > (1_000_000 if self.on_gitlab else 65_536):
            return 422, {"message": "Body is too long"}
        if (verb, path) == ("GET", "/user"):
            return (403, {"message": "Resource not accessible by integration"}) if self.me is BOT else (200, self.me)
        if (verb, path) == ("GET", thread):
            size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
            return 200, (self.comments[::-1] if self.on_gitlab else self.comments)[size * (page - 1) : size * page]
        if (verb, path) == ("POST", thread):
            made, lost, self.loses_an_answer = self.add(body["body"], self.me), self.loses_an_answer, False
            return (None if lost else 201), made
        if found := re.fullmatch(rf"{edit}/(\d+)", f"{verb} {path}"):
            comment = self.comments[int(found[1]) - 1]
            if comment[self.author] != self.me:
                return 403, {"message": "Forbidden"}
            comment["body"] = body["body"]
            return 200, comment
        return 404, {"message": "Not Found"}

    def mine(self):
        return [one["body"] for one in self.comments if one[self.author] == self.me]


@pytest.fixture(params=["gitlab", "github", "cloudbuild"])
def forge(request, project):
    with Forge(request.param, BOT if request.param == "github" else ME) as fake:
        variables = {
            "gitlab": {"GITLAB_CI": "true", "CI_MERGE_REQUEST_PROJECT_ID": "5", "CI_MERGE_REQUEST_IID": "7"},
            "github": {"GITHUB_ACTIONS": "true", "GITHUB_REPOSITORY": "acme/dags", "GITHUB_REF": "refs/pull/7/merge"},
            "cloudbuild": {"BUILD_ID": "9", "PROJECT_ID": "acme", "REPO_FULL_NAME": "acme/dags", "_PR_NUMBER": "7"},
        }[request.param] | dict.fromkeys(("CI_API_V4_URL", "GITHUB_API_URL"), fake.endpoint)

        def comment(text, token="s3cret", exit_code=0):
            environ = variables | {"COMPOSERKIT_COMMENT_TOKEN": token}
            return project.write({"report.md": text}).run(
                "ci", "comment", "report.md", env=environ, exit_code=exit_code
            )

        fake.comment = comment
        yield fake


def test_one_comment_is_kept_up_to_date_among_many(forge):
    for _ in range(120):
        forge.add("Looks good", OTHER)
    forge.loses_an_answer = True
    forge.comment("first")
    [first] = forge.mine()
    for _ in range(120):
        forge.add(first, OTHER)  # pasted, with its marker
    forge.comment("second")
    assert forge.mine() == [first.replace("first", "second")]


def test_each_owner_has_its_own_comment(forge, project):
    forge.comment("ours")
    project.write({"environments/base.yaml": "owner: finance"})
    forge.comment("theirs")
    assert [body.split()[-1] for body in forge.mine()] == ["ours", "theirs"]


def test_a_long_report_is_cut_and_none_of_it_is_a_quick_action(forge):
    forge.comment("/close\n" * 20_000)
    [body] = forge.mine()
    assert ("Only the start" in body, "\n/close" in body) == (True, not forge.on_gitlab)


def test_no_token_writes_nothing_and_a_refused_one_fails(forge):
    assert ("is not set" in forge.comment("a", token="").stdout, forge.tokens) == (True, [])
    said = forge.comment("a", token="expired", exit_code=1).stderr
    assert ("answered 401. The token needs" in said, "expired" in said, forge.comments) == (True, False, [])
