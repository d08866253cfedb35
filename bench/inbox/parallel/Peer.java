import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Runs a round of parallel-consumer for each line of input, and prints its nanoseconds.
 * The handler, the clock and the check are those of the checker in handlers.go.
 */
public class Peer {
    public static void main(String[] args) {
        try {
            for (var in = new Scanner(System.in); in.hasNext(); ) {
                long nanos = new Peer(in).run(args[0]);
                System.gc(); // before the reply, so that it falls in neither side's time
                System.out.println(nanos);
            }
            System.exit(0);
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    final String topic, group;
    final int keys, laps, waitMillis, concurrency, batch, buffer;
    final AtomicIntegerArray last;
    final AtomicLong start = new AtomicLong(), wrong = new AtomicLong();
    final CountDownLatch unfinished;

    Peer(Scanner in) {
        topic = in.next();
        group = in.next();
        keys = in.nextInt();
        laps = in.nextInt();
        waitMillis = in.nextInt();
        concurrency = in.nextInt();
        batch = in.nextInt();
        buffer = in.nextInt();
        last = new AtomicIntegerArray(keys + 1);
        unfinished = new CountDownLatch(keys);
    }

    long run(String address) throws InterruptedException {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", address,
            "group.id", group,
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false,
            "isolation.level", "read_committed",
            "enable.metrics.push", false,
            "receive.buffer.bytes", -1,
            "max.poll.records", 10_000);
        // Keys are strings, since arrays with the same bytes aren't equal.
        var processor = ParallelStreamProcessor.createEosStreamProcessor(ParallelConsumerOptions.<String, byte[]>builder()
            .consumer(new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer()))
            .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
            .maxConcurrency(concurrency)
            .batchSize(batch)
            .messageBufferSize(buffer)
            .build());
        processor.subscribe(List.of(topic));
        processor.poll(records -> records.forEach(record -> handle(ByteBuffer.wrap(record.value()))));
        boolean done = unfinished.await(3, TimeUnit.MINUTES);
        long nanos = System.nanoTime() - start.get();
        processor.closeDontDrainFirst();
        if (!done || wrong.get() > 0) {
            throw new IllegalStateException(unfinished.getCount() + " keys are unfinished, and " + wrong + " messages were out of turn");
        }
        return nanos;
    }

    void handle(ByteBuffer value) {
        if (start.get() == 0) {
            start.compareAndSet(0, System.nanoTime());
        }
        int key = value.getInt(), seq = value.getInt();
        if (last.get(key) != seq - 1) {
            wrong.incrementAndGet();
        }
        if (waitMillis > 0) {
            try {
                Thread.sleep(waitMillis);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }
        last.set(key, seq);
        if (seq == laps && key < keys) {
            unfinished.countDown();
        }
    }
}
