"""The manual: its `gpusweep` commands run as typed, and each target, file and heading in it exists."""

import re
import shlex
import shutil

import pytest

from harness.endpoint_kinds import endpoint_rule
from harness.instances import PLAIN_TYPE
from harness.jobs import training_job
from harness.manual import Page, leads_somewhere, pages, paste
from harness.notebooks import Notebook
from harness.policies import STOP_NOW
from harness.processes import REPOSITORY
from harness.stack import load
from harness.tenant import HOME_REGION

PAGES = pages()
CODE = [code for page in PAGES for code in page.scripts + page.inline_code]
INLINE = [code for page in PAGES for code in page.inline_code]
# In a sentence, `gpusweep undo` only names a command. With anything after that, a reader would paste it.
COMMANDS = sorted(
    {script for page in PAGES for script in page.scripts}
    | {code for code in INLINE if re.match(r"(sudo )?gpusweep(-agent| \S+) ", code)}
)

FOLDERS = ("docs", "infra", "policies", "src", "tests")
STORE = "s3://bucket/gpusweep"
MEMBER = "222222222222"
TEAMS = ("vision", "research")


def prepare(world, script):
    """Makes an account with a stack and whatever else the script speaks of, and fills in its placeholders."""
    del world.env["GPUSWEEP_STATE"]
    world.aws.ec2.regions = [HOME_REGION]
    world.client("s3").create_bucket(Bucket="bucket")
    world.parameter("/gpusweep/state", STORE)
    world.parameter("/gpusweep/slack-webhook", world.slack.url, "SecureString")
    world.aws.pricing.instance(PLAIN_TYPE, 0.42)
    for team in TEAMS:
        training_job(world, team, tags={"team": team})
    tenant, accounts = world, {}
    if MEMBER in script:
        tenant, accounts = world.member(MEMBER), {"accounts": [MEMBER]}
        world.member(MEMBER, role="gpusweep-member-operator")
        tenant.aws.ec2.regions = [HOME_REGION]
    box, _ = (tenant.instance(tags={"team": team}, age="4d") for team in TEAMS)
    values = {
        "i-0123456789abcdef0": box.id,
        "ID": box.id,
        "FILE": "file",
        "SHELL": "zsh",
        "STORE": STORE,
        "s3://BUCKET/state": STORE,
        "SWEEPER_ROLE_ARN": world.role.arn(),
    }

    if "my-notebook" in script:
        tenant.instance(tags={"Name": "my-notebook"}).stop()
    if "notebook/my-notebook" in script:
        Notebook(world, "my-notebook")
    if "undo NAME" in script:
        values["NAME"] = tenant.endpoint().id
    if "gpusweep undo" in script:
        world.policy(STOP_NOW, endpoint_rule("delete", grace="0s"), **accounts)
        values["RUN_ID"] = values["20260302T090000Z-1a2b3c"] = world.apply().run_id
        world.clock.advance("10m")

    del world.env["GPUSWEEP_POLICY"]
    (world.folder / "policy.yaml").unlink()
    if "gpusweep init" not in script:
        starter = (REPOSITORY / "policies/starter.yaml").read_text()
        world.write("policy.yaml", starter + (f'accounts: ["{MEMBER}"]\n' if accounts else ""))
    if "edited.yaml" in script:
        world.write("edited.yaml", starter.replace("name: ", "name: new-", 1))
        world.run("capture", "--policy", "policy.yaml", "--out", "estate.json")
    shutil.copytree(REPOSITORY / "policies", world.folder / "policies")
    (world.folder / "src/domain/catalog").mkdir(parents=True)
    return re.sub(rf"\b({'|'.join(values)})\b", lambda placeholder: values[placeholder[0]], script)


def first_words(script):
    return "-".join(re.findall(r"[\w.]+", script.split("#")[0])[:6])


@pytest.mark.parametrize("script", COMMANDS, ids=first_words)
def test_a_documented_command_succeeds(world, request, script):
    if "gpusweep-agent --" in script:
        world.env["LD_LIBRARY_PATH"] = str(request.getfixturevalue("agent").library.parent)

    if re.search("gpusweep (un)?deploy", script):
        deployer = request.getfixturevalue("deployer")
        deployer.deploy()
        world.parameter("/gpusweep/slack-signing-secret", "secret", "SecureString")
        world.env["DEPLOYER"] = deployer.server.url

    paste(world, prepare(world, script) if "gpusweep " in script else script)

    for name in re.findall(r"^gpusweep .*(?:--out|>) ([a-z]\S+)", script, re.MULTILINE):
        assert (world.folder / name).stat().st_size
    if "gpusweep undo" in script:
        assert world.aws.calls("StartInstances") or world.aws.calls("CreateEndpoint")


def test_the_examples_in_the_main_help_succeed(world):
    """Those of each command are in its reference page."""
    examples = re.findall(r"^  (gpusweep .*?)(?:  |$)", world.run("--help").out, re.MULTILINE)

    assert examples
    paste(world, prepare(world, "\n".join(examples)))


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("gpusweep demo --formt html && make demo", "exit 2 from gpusweep demo"),
        ("source <(gpusweep completions csh)", "exit 2 from gpusweep completions"),
        ("gpusweep schema | jq .", "jq is neither run nor in NOT_RUN"),
    ],
)
def test_a_command_that_fails_or_cannot_be_run_is_caught(world, script, complaint):
    with pytest.raises(AssertionError, match=complaint):
        paste(world, script)


def test_every_command_that_a_sentence_names_exists(world):
    named = {found[1] for code in INLINE if (found := re.match(r"gpusweep ([a-z]+)", code))}

    assert set() < named <= set(re.findall(r"^  ([a-z]+)  ", world.run("--help").out, re.MULTILINE))


def test_every_make_command_names_real_targets_variables_and_stack_parameters():
    makefile = (REPOSITORY / "Makefile").read_text()
    lines = [line for code in CODE for line in re.findall(r"(?:^|&& )make ([^#&\n]+)", code, re.MULTILINE)]
    words = [word.partition("=") for line in lines for word in shlex.split(line)]

    targets = {name for name, equals, _ in words if not equals}
    variables = {name for name, equals, _ in words if equals}
    parameters = {each.split("=")[0] for name, _, value in words if name == "SET" for each in value.split()}
    assert set() < targets <= set(re.findall(r"^([a-z-]+):", makefile, re.MULTILINE))
    assert set() < variables <= set(re.findall(r"\$\((\w+)\)", makefile))
    assert set() < parameters <= load()["Parameters"].keys()


def test_every_path_in_the_repository_that_the_manual_gives_exists():
    pattern = rf"(?:^|\s|file://)((?:{'|'.join(FOLDERS)})/[\w./*-]+)"
    paths = {path for code in CODE for path in re.findall(pattern, code)}

    assert paths
    assert [path for path in paths if not any(REPOSITORY.glob(path))] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path.name)
def test_every_link_finds_its_file_and_heading(page):
    assert [link for link in page.links if not leads_somewhere(link, page.path)] == []


def test_a_link_to_a_missing_file_or_heading_is_caught(tmp_path):
    page = Page(tmp_path / "page.md")
    page.path.write_text(
        "# 1. Slack's `buttons`\n# Cost\n# Cost\n```sh\n# comment\n```\n"
        "[a](#1-slacks-buttons) [b](page.md#cost-1) [c](#comment) [d](gone.md) ![e](gone.png) [f](https://a.invalid)"
    )

    broken = [link for link in page.links if not leads_somewhere(link, page.path)]

    assert broken == ["#comment", "gone.md", "gone.png"]


def test_every_page_that_a_message_or_comment_cites_exists():
    sources = [
        path
        for folder in FOLDERS
        for path in (REPOSITORY / folder).rglob("*")
        if path.suffix in (".py", ".rs", ".sh", ".tf", ".yaml")
    ]
    cited = {
        (link, str(path.relative_to(REPOSITORY)))
        for path in sources
        for link in re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())
    }

    assert cited
    assert [each for each in cited if not leads_somewhere(each[0], REPOSITORY / "README.md")] == []
