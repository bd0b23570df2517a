"""Announces streams to Home Assistant by MQTT discovery."""
