import re
import subprocess

from tests.api.gateway.site import ROOT


def output(server, *command, **environment):
    done = subprocess.run(
        command, cwd=ROOT, env=server.environment | environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_curl_session_of_the_docs_confirms_a_refund(refund_desk):
    [session] = re.findall(r"```bash\n(.*?)```", (ROOT / "docs" / "http.md").read_text(), re.DOTALL)
    script = session.replace("http://127.0.0.1:8000", refund_desk.url)
    printed = output(refund_desk, "bash", "-euo", "pipefail", "-c", script)
    assert "event: progress" in printed
    assert '"event":"refund_sent"' in printed
    assert ':"resolved"}' in printed


def test_the_node_client_gets_its_late_receipt(refund_desk):
    printed = output(refund_desk, "node", "examples/client.mjs", refund_desk.url, TOKEN=refund_desk.token)
    assert re.search(r"card: Refund €20.*receipt: .*receipt: [^\n]*RF-", printed, re.DOTALL), printed
