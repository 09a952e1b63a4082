"""The `DAEDALUS_*` settings that grading reads."""

from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class GraderSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DAEDALUS_", env_ignore_empty=True)

    data: Path = Field(
        default_factory=lambda: user_data_path("daedalus"),
        description="The folder that holds the database, logged beds and caches",
    )
    sandbox: Literal["local", "docker"] | None = Field(
        None, description="Where submissions run. If unset, local where that works, and otherwise docker"
    )
    sandbox_image: str = Field("daedalus-sandbox", description="The image of the docker sandbox")
    sandbox_runtime: str | None = Field(None, description="The docker sandbox's runtime, such as runsc for gVisor")
    sandbox_packages: str = Field("", description="More distributions for open submissions, separated by commas")
    trainers: int = Field(2, ge=1, le=8, description="How many sandboxes train one submission's seeds side by side")

    @property
    def packages(self) -> list[str]:
        return self.sandbox_packages.replace(",", " ").split()

    @property
    def cache(self) -> Path:
        return self.data / "cache"
