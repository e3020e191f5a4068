"""User actions: functions from a `SimulatorContext` to a labeled `SimulatedUtterance`.

An action returns None if it is not applicable. To add one, write the function and give it a weight
in a table of `user_simulator.py`.
"""
