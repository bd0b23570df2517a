"""What MQTT sources and sinks share: addresses, connections, topics and the binary frame."""
