"""Targets that push alarms to a receiver: webhooks, and notifications for people."""
