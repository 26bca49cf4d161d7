"""The ways to run a plugin. The host finds them through the `rewardhost.backends` entry points."""
