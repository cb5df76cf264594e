"""The daemon on Kafka: a consumer group, one transactional producer a partition, and state in a topic."""
