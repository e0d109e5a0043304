"""Where PyInstaller finds the hook that it runs when a program imports fastlsprof."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
