"""Front ends inside other tools. Each is imported only by the tool that it serves."""
