import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses segment.bytes, as MSK Serverless does, and for topics named capped-*, any retention above 7 days. */
public class TopicPolicy implements CreateTopicPolicy {
    private static final long MAX_RETENTION_MS = 7 * 86_400_000L;

    @Override
    public void validate(RequestMetadata request) {
        if (request.configs().containsKey("segment.bytes") && !request.topic().equals("__consumer_offsets")) {
            throw new PolicyViolationException("segment.bytes cannot be set");
        }
        long retentionMs = Long.parseLong(request.configs().getOrDefault("retention.ms", "0"));
        if (request.topic().startsWith("capped-") && (retentionMs < 0 || retentionMs > MAX_RETENTION_MS)) {
            throw new PolicyViolationException("retention.ms is above " + MAX_RETENTION_MS);
        }
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
