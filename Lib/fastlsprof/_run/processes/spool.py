"""The temporary folder through which children get the recipe and hand back their profiles.

A child makes an empty file when it starts, and fills and renames it when it ends. So a file that
was never renamed stands for a child that was missed.
"""

import json
import os
import time

from fastlsprof._formats import trailer
from fastlsprof._formats.checks import BadFile
from fastlsprof._model.data import ProfileData
from fastlsprof._run.plan import Recipe

# A child that has just been told to end gets this long to hand in its profile.
PATIENCE_SECONDS = 0.5

_RECIPE, _PENDING, _DONE = "recipe.json", ".pending", ".done"  # sitecustomize.py knows _PENDING


class Spool:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def write_recipe(self, recipe: Recipe) -> None:
        with open(os.path.join(self.folder, _RECIPE), "wb") as file:
            file.write(json.dumps(vars(recipe)).encode())

    def read_recipe(self) -> Recipe:
        with open(os.path.join(self.folder, _RECIPE), "rb") as file:
            return Recipe(**json.loads(file.read()))

    def new_ticket(self) -> str:
        """Tickets sort by age, and differ even where process ids are reused."""
        return os.path.join(self.folder, f"{time.time_ns():020}-{os.getpid()}")

    def announce(self, ticket: str) -> None:
        open(ticket + _PENDING, "xb").close()

    def hand_in(self, ticket: str, profile: ProfileData) -> None:
        with open(ticket + _PENDING, "r+b") as file:
            file.write(trailer.append(b"", profile))
        os.rename(ticket + _PENDING, ticket + _DONE)

    def collect(self) -> tuple[list[ProfileData], int]:
        """Return the profiles, and the number of children that have handed in none."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._tickets(_PENDING) and time.monotonic() < deadline:
            time.sleep(0.01)
        profiles, missed = [], 0
        for ticket in self._tickets(_PENDING, _DONE):
            try:
                with open(ticket + _DONE, "rb") as file:
                    profiles.append(trailer.decode(file.read()))
            except (OSError, BadFile):
                missed += 1
        return profiles, missed

    def remove(self) -> None:
        closed = self.folder + ".closed"
        try:
            os.rename(self.folder, closed)  # so that children that live on can add nothing
            for name in os.listdir(closed):
                os.unlink(os.path.join(closed, name))
            os.rmdir(closed)
        except OSError:
            pass  # The program may have emptied the temporary directory itself.

    def _tickets(self, *states: str) -> list[str]:
        names = map(os.path.splitext, os.listdir(self.folder))
        return sorted({os.path.join(self.folder, stem) for stem, end in names if end in states})
