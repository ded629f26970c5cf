"""Several agents in one run: their roles, their tasks, and the order in which they work."""

from tenure.agents.conduct import Action, Conduct
from tenure.agents.dispatcher import Dispatcher
from tenure.agents.tasks import Task
from tenure.agents.turn import Turn

__all__ = ["Action", "Conduct", "Dispatcher", "Task", "Turn"]
