"""Bringing in memory from other tools and from tables. It is a door: every entry passes the gate."""

from tenure.intake.delivery import import_file, plan_import
from tenure.intake.formats import read_file
from tenure.intake.parcel import Parcel, Problem, Transcript
from tenure.intake.summary import Summary

__all__ = ["Parcel", "Problem", "Summary", "Transcript", "import_file", "plan_import", "read_file"]
