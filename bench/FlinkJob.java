/*
 * A local Flink job that runs rounds of events on request, so that they can alternate with ours.
 *
 * Usage: java FlinkJob PIPELINE BACKEND KEYS DIRECTORY
 *
 * Each line of input is a command.  "random FIRST COUNT" sends the events with those numbers, and
 * "each FIRST COUNT" sends an event with no amount for each of those keys.  When the events have
 * passed through the pipeline, the job prints the sum of what came out.  "echo 'TEXT'" prints TEXT.
 *
 * To add a workload, add its pipeline to PIPELINES.  An event's number is also its event time.
 */
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Function;

import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

public class FlinkJob {
    /* A pipeline takes events of a key and an amount, and gives numbers to be summed. */
    static final Map<String, Function<DataStream<Tuple2<Long, Long>>, DataStream<Long>>> PIPELINES =
        Map.of("counter", events -> events.keyBy(event -> event.f0, Types.LONG).map(new Counter()));

    /* Keeps a total for each key, and gives it weighted by the key, as bench/counters.py does. */
    static class Counter extends RichMapFunction<Tuple2<Long, Long>, Long> {
        private transient ValueState<Long> total;

        @Override
        public void open(OpenContext context) {
            total = getRuntimeContext().getState(new ValueStateDescriptor<>("total", Types.LONG));
        }

        @Override
        public Long map(Tuple2<Long, Long> event) throws Exception {
            Long before = total.value();
            long after = (before == null ? 0 : before) + event.f1;

            total.update(after);
            return (event.f0 % 97 + 1) * after;
        }
    }

    /* The same events as bench/flink.py's.  The number -1 - K stands for the key K. */
    static Tuple2<Long, Long> event(long number, long keys) {
        long mixed = (number * 48271 + 11) % Integer.MAX_VALUE;

        if (number < 0)
            return Tuple2.of(-1 - number, 0L);
        return Tuple2.of(mixed * mixed % Integer.MAX_VALUE % keys, number % 7 + 1);
    }

    record Round(long first, long end) {}

    /* The job runs in this process, so its ends can talk to main through these. */
    static volatile CompletableFuture<Round> nextRound = new CompletableFuture<>();
    static final BlockingQueue<Long> sums = new LinkedBlockingQueue<>();

    /* Sends each round's numbers, and then a watermark that marks its end. */
    static class RoundReader implements SourceReader<Long, NumberSequenceSource.NumberSequenceSplit> {
        private long next;
        private long end;
        private long watermark;

        @Override
        public InputStatus pollNext(ReaderOutput<Long> output) {
            if (next == end) {
                if (!nextRound.isDone())
                    return InputStatus.NOTHING_AVAILABLE;
                next = nextRound.join().first();
                end = nextRound.join().end();
                nextRound = new CompletableFuture<>();
            }
            output.collect(next, Math.max(next, watermark + 1));
            if (++next == end) {
                watermark = Math.max(end - 1, watermark + 1);
                output.emitWatermark(new Watermark(watermark));
            }
            return InputStatus.MORE_AVAILABLE;
        }

        /* Flink also asks in the middle of a round, after it has had to wait for a buffer. */
        @Override
        public CompletableFuture<Void> isAvailable() {
            return next < end ? CompletableFuture.completedFuture(null) : nextRound.thenAccept(round -> {});
        }

        @Override
        public List<NumberSequenceSource.NumberSequenceSplit> snapshotState(long checkpoint) {
            return List.of();
        }

        @Override public void addSplits(List<NumberSequenceSource.NumberSequenceSplit> splits) {}
        @Override public void notifyNoMoreSplits() {}
        @Override public void start() {}
        @Override public void close() {}
    }

    static class RoundSource extends NumberSequenceSource {
        RoundSource() {
            super(0, 0);
        }

        @Override
        public SourceReader<Long, NumberSequenceSplit> createReader(SourceReaderContext context) {
            return new RoundReader();
        }
    }

    static class SumWriter implements SinkWriter<Long> {
        private long sum;

        @Override
        public void write(Long number, Context context) {
            sum += number;
        }

        @Override
        public void writeWatermark(Watermark watermark) {
            sums.add(sum);
            sum = 0;
        }

        @Override public void flush(boolean endOfInput) {}
        @Override public void close() {}
    }

    static class SumSink implements Sink<Long> {
        @Override
        public SinkWriter<Long> createWriter(WriterInitContext context) {
            return new SumWriter();
        }
    }

    /* The short buffer timeout keeps a round's last events from waiting for more. */
    static StreamExecutionEnvironment environment(String backend, String directory) {
        Configuration settings = Configuration.fromMap(Map.of(
            "state.backend.type", backend,
            "execution.checkpointing.dir", "file://" + directory,
            "execution.checkpointing.incremental", "true",
            "execution.buffer-timeout.interval", "10 ms",
            "pipeline.object-reuse", "true",
            "restart-strategy.type", "none",
            "jobmanager.bind-host", "localhost",
            "taskmanager.bind-host", "localhost",
            "rest.bind-address", "localhost",
            "rest.bind-port", "0"));

        return StreamExecutionEnvironment.createLocalEnvironment(1, settings)
            .enableCheckpointing(Duration.ofSeconds(10).toMillis());
    }

    static void obey(String line) throws InterruptedException {
        String[] words = line.split(" ");

        if (words[0].equals("echo"))
            System.out.println(line.split("'")[1]);
        else if (words.length == 3) {
            long first = Long.parseLong(words[1]);
            long end = first + Long.parseLong(words[2]);

            nextRound.complete(words[0].equals("each") ? new Round(-end, -first) : new Round(first, end));
            System.out.println(sums.take());
        }
    }

    public static void main(String[] arguments) throws Exception {
        StreamExecutionEnvironment environment = environment(arguments[1], arguments[3]);
        long keys = Long.parseLong(arguments[2]);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));

        /* Flink's threads would otherwise keep the process, and the benchmark, waiting. */
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        PIPELINES.get(arguments[0])
            .apply(environment.fromSource(new RoundSource(), WatermarkStrategy.noWatermarks(), "events")
                .map(number -> event(number, keys), Types.TUPLE(Types.LONG, Types.LONG)))
            .sinkTo(new SumSink());
        environment.executeAsync().getJobExecutionResult().whenComplete((result, error) -> {
            System.out.println("the job has ended: " + error);
            Runtime.getRuntime().halt(1);
        });
        for (String line; (line = input.readLine()) != null;)
            obey(line);
        Runtime.getRuntime().halt(0);
    }
}
