import asyncio
import signal
import subprocess

from mcp import Client, StdioServerParameters

from tests.support.project import RATCHET, wait_until, working_in


def converse(project, conversation):
    async def main():
        server = StdioServerParameters(
            command=RATCHET[0], args=[*RATCHET[1:], "mcp"], cwd=project.root, env=project.env
        )
        async with Client(server) as client:

            async def call(tool, fails=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == fails, result
                return result.content[0].text if fails or tool == "brief" else result.structured_content

            await conversation(client, call)

    asyncio.run(main())


def test_an_agent_runs_a_campaign_and_sees_no_held_out_score(project):
    campaign = project.campaign()
    campaign.ledger.append([look := campaign.row("certify", score=7777.0)])
    project.ratchet("steer", "try less")

    async def conversation(client, call):
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert names == {"brief", "run", "run_status", "run_cancel", "log", "show", "restore", "reset"}
        assert "try less" in await call("brief")
        assert "No run" in await call("run_status", fails=True)
        project.edit(40)
        assert (await call("run", description="--less"))["decision"] == "keep"
        assert "try less" not in await call("brief")
        project.edit(45)
        lost = await call("run", description="more", lesson="--more costs more")
        assert "- --more costs more" in await call("brief")
        assert "+COST=45" in (await call("show", id=lost["id"]))["diff"]
        assert await call("restore", id=lost["id"]) == {"changed_paths": ["model/model.sh"]}
        assert (await call("reset"))["decision"] == "reset"
        log = await call("log")
        assert [row["description"] for row in log["rows"][1:3]] == ["--less", "more"] and "7777" not in str(log)
        assert "not shown" in await call("show", fails=True, id=look.id)
        assert "NUL" in await call("run", fails=True, description="\0")

    converse(project, conversation)


def test_a_long_run_can_be_cancelled_and_ends_with_the_server(project):
    project.edit(40, "touch ../waiting; sleep 60")
    waiting = project.home / "waiting"

    async def conversation(_client, call):
        assert (await call("run", description="slow", wait_seconds=0))["state"] == "running"
        wait_until(waiting.exists)
        assert "under way" in await call("run", fails=True, description="another")
        assert await call("run_cancel") == {"state": "cancelled"}
        waiting.unlink()
        await call("run", description="slow again", wait_seconds=0)
        wait_until(waiting.exists)

    converse(project, conversation)
    wait_until(lambda: not working_in(project), 10)
    assert "sleep 60" in project.read("model/model.sh")
    assert [row.decision for row in project.rows()] == ["baseline", "interrupted", "interrupted"]


def test_a_signal_ends_the_server_while_its_input_is_open(project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*RATCHET, "mcp"], cwd=project.root, env=project.env, bufsize=0, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert b'"id":1' in server.stdout.readline()
        server.terminate()
        assert server.wait(20) == -signal.SIGTERM
