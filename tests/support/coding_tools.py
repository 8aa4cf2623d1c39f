"""The real command lines of coding tools, in a home of their own, with a mock as their model."""

import importlib.resources
import json
import os
import subprocess
from pathlib import Path

# A tool that strays from the mock, say to look for an update, meets only this refusing proxy.
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CODEX_CONFIG = """
model = "gpt-5.1"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
model_providers.mock = {{ name = "mock", base_url = "{url}/v1", wire_api = "responses" }}
projects."{project}".trust_level = "trusted"
"""


# `.ci/run` installs the tools that do not come with a Python package here.
INSTALLED = Path(__file__).parents[2] / ".tools" / "coding-tools"


def folders(home):
    """The variables that send every tool to this home."""
    others = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR", "GEMINI_CLI_HOME")
    others += ("CODEX_SQLITE_HOME", "COPILOT_HOME", "HERMES_HOME", "XDG_DATA_HOME")
    return dict.fromkeys(others) | {
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "CODEX_HOME": str(home / ".codex"),
    }


def _settings(url):
    security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
    return {
        ".config/opencode/opencode.json": {
            "model": "anthropic/claude-sonnet-4-5",
            "autoupdate": False,
            "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}},
        },
        ".gemini/settings.json": {
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "security": security,
        },
        ".hermes/config.yaml": {
            "model": {
                "provider": "custom",
                "default": "gpt-5.1",
                "base_url": f"{url}/v1",
                "api_key": "mock",
                "context_length": 200_000,
            },
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        },
        ".pi/agent/models.json": {"providers": {"anthropic": {"baseUrl": url}}},
    }


class Desk:
    """A home with a project in it. `env` is all that a tool should see of the environment."""

    def __init__(self, home, model):
        self.home, self.model, self.project = home, model, home / "my project"
        for path in (self.project, home / ".codex"):
            path.mkdir(exist_ok=True)
        config = _CODEX_CONFIG.format(url=model.url, project=self.project)
        (home / ".codex" / "config.toml").write_text(config)
        for name, settings in _settings(model.url).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(json.dumps(settings))
        programs = [
            INSTALLED / "node_modules" / ".bin",
            INSTALLED / "hermes" / "bin",
            importlib.resources.files("claude_agent_sdk") / "_bundled",
            importlib.resources.files("codex_cli_bin") / "bin",
        ]
        self.env = {name: value for name, value in folders(home).items() if value} | {
            "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            "TERM": "xterm",
            "TZ": "JST-9",  # Some tools name their files by the local time.
            **dict.fromkeys(_PROXIES, model.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "mock",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "COPILOT_MODEL": "claude-sonnet-4-5",
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_API_KEY": "mock",
            "COPILOT_PROVIDER_BASE_URL": model.url,
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "GEMINI_API_KEY": "mock",
            "GEMINI_MODEL": "gemini-2.5-flash",
            "GOOGLE_GEMINI_BASE_URL": model.url,
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_PURE": "1",
            "PI_OFFLINE": "1",
        }

    def run(self, *command, cwd=None):
        done = subprocess.run(
            command,
            cwd=cwd or self.project,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
