"""Named LLM server profiles. Their URLs and keys are in a file that a workflow can neither read nor modify."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, ValidationError

from . import LlmError


class ServerProfile(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    url: HttpUrl  # up to and including /v1
    model: str
    key: SecretStr | None = None
    key_env: str | None = None
    timeout: float = Field(300, gt=0)  # seconds for one reply
    options: dict[str, Any] = Field(default_factory=dict)  # added to every request; null removes a field

    def get_api_key(self) -> str:
        if self.key_env and not os.environ.get(self.key_env, "").strip():
            # The message omits the value of key_env, because users paste the key itself there by mistake.
            raise LlmError('The variable that the profile\'s "key_env" names is not set. Set it and restart ComfyUI.')
        key = (os.environ[self.key_env] if self.key_env else self.key.get_secret_value() if self.key else "").strip()
        if not (key.isascii() and key.isprintable()):
            raise LlmError("The profile's key contains a line break or a non-ASCII character. Copy it again.")
        return key


def _read_entries(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        entries = json.loads(path.read_bytes())
    except (ValueError, OSError) as error:
        location = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise LlmError(f"{path} cannot be read as JSON{location}. Correct it.") from None
    if not isinstance(entries, dict):
        raise LlmError(f"{path} must be a JSON object with one entry for each profile.")
    return entries


def list_profile_names(path: Path) -> list[str]:
    return list(_read_entries(path))


def read_profile(path: Path, name: str) -> ServerProfile:
    entries = _read_entries(path)
    if name not in entries:
        raise LlmError(f'There is no profile "{name}" in {path}. Add it there, or choose another `writer`.')
    try:
        profile = ServerProfile.model_validate(entries[name])
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, issue['loc'])) or 'it'}: {issue['msg']}" for issue in error.errors())
        raise LlmError(f'The profile "{name}" in {path} is not valid ({problems}).') from None
    if profile.url.username or profile.url.password:
        raise LlmError(f'The url of the profile "{name}" in {path} has credentials. Use "key" or "key_env".')
    return profile
