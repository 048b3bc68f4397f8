"""Apache Kafka as a managed service configures it: with OAUTHBEARER, ACLs and a policy for new topics."""

import os
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.services.kafka import Kafka
from tests.services.server import find_program, wait_until

POLICY_SOURCE = Path(__file__).with_name("TopicPolicy.java")
PROPERTIES = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "create.topic.policy.class.name": POLICY_SOURCE.stem,
    "auto.create.topics.enable": "false",
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    # This module's default validator checks an unsigned JWT's subject and expiry.
    "listener.name.sasl.oauthbearer.sasl.jaas.config": (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
    ),
    "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # so a session ends when its token does
}
LOG_OPTION = "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.common.network.Selector=debug"


class ManagedKafka(Kafka):
    """`address` is the administrator's. `sasl_address` takes tokens, whose subject has only what `set_acls` gives."""

    def __init__(self):
        javac = find_program("javac")
        super().__init__(property_overrides=PROPERTIES)
        java, *options, jars = self._java_command
        self.run_setup_command(javac, "-J-XX:TieredStopAtLevel=1", "-cp", jars, "-d", ".", POLICY_SOURCE)
        self._java_command = [java, LOG_OPTION, *options, f"{jars}{os.pathsep}."]

    def count_reauthentications(self):
        return self.log_path.read_text().count("Successfully re-authenticated")

    def set_acls(self, user, prefix, topic_operations):
        """Let `user` read the group `prefix`, and do only `topic_operations`, such as "READ", on its topics."""
        admin = AdminClient({"bootstrap.servers": self.address})
        principal = f"User:{user}"
        user_filter = AclBindingFilter(
            ResourceType.ANY, None, ResourcePatternType.ANY, principal, None, AclOperation.ANY, AclPermissionType.ANY
        )
        grants = [(ResourceType.GROUP, "READ"), *((ResourceType.TOPIC, name) for name in topic_operations)]
        bindings = [
            AclBinding(
                resource, prefix, ResourcePatternType.PREFIXED, principal, "*", operation, AclPermissionType.ALLOW
            )
            for resource, operation in grants
        ]
        admin.delete_acls([user_filter])[user_filter].result()
        for future in admin.create_acls(bindings).values():
            future.result()
        wait_until(lambda: set(admin.describe_acls(user_filter).result()) == set(bindings), "the ACLs")
