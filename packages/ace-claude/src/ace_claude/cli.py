"""`ace claude`."""

from ace.hooks import command_group
from ace_claude.hook import HOST

app = command_group(HOST)
