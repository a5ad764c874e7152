import com.zaxxer.hikari.HikariDataSource;
import java.util.HashMap;
import java.util.Map;
import javax.sql.DataSource;
import org.springframework.batch.core.BatchStatus;
import org.springframework.batch.core.Job;
import org.springframework.batch.core.JobExecution;
import org.springframework.batch.core.JobParameters;
import org.springframework.batch.core.Step;
import org.springframework.batch.core.configuration.annotation.EnableBatchProcessing;
import org.springframework.batch.core.configuration.annotation.StepScope;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.launch.JobLauncher;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.core.step.tasklet.Tasklet;
import org.springframework.batch.item.ExecutionContext;
import org.springframework.batch.item.ItemWriter;
import org.springframework.batch.item.database.JdbcPagingItemReader;
import org.springframework.batch.item.database.Order;
import org.springframework.batch.item.database.builder.JdbcBatchItemWriterBuilder;
import org.springframework.batch.item.database.builder.JdbcPagingItemReaderBuilder;
import org.springframework.batch.repeat.RepeatStatus;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.io.ClassPathResource;
import org.springframework.core.task.SimpleAsyncTaskExecutor;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.jdbc.support.JdbcTransactionManager;

/**
 * Adds 1 to each row's counter in a partitioned step, and prints the job's seconds, without the
 * JVM's start. The property {@code way} is {@code stock}, {@code bulk} or {@code tasklet}.
 */
@Configuration
@EnableBatchProcessing
class SpringBatch {
  private static final int THREADS = 10;
  private static final int RANGE = 100_000;
  private static final int CHUNK = 10_000;

  record Counter(long id, int n) {}

  @Bean
  HikariDataSource dataSource() {
    HikariDataSource pool = new HikariDataSource();
    pool.setJdbcUrl(System.getProperty("url"));
    pool.setMaximumPoolSize(2 * THREADS + 2);
    String schema = "org/springframework/batch/core/schema-%spostgresql.sql";
    new ResourceDatabasePopulator(
            new ClassPathResource(schema.formatted("drop-")),
            new ClassPathResource(schema.formatted("")))
        .execute(pool);
    return pool;
  }

  @Bean
  JdbcTransactionManager transactionManager(DataSource pool) {
    return new JdbcTransactionManager(pool);
  }

  @Bean
  @StepScope
  JdbcPagingItemReader<Counter> reader(
      DataSource pool, @Value("#{stepExecutionContext['first']}") long first) {
    return new JdbcPagingItemReaderBuilder<Counter>()
        .name("counters")
        .dataSource(pool)
        .selectClause("id, n")
        .fromClause("t")
        .whereClause("id BETWEEN :first AND :last")
        .parameterValues(Map.of("first", first, "last", first + RANGE - 1))
        .sortKeys(Map.of("id", Order.ASCENDING))
        .pageSize(CHUNK)
        .rowMapper((row, number) -> new Counter(row.getLong(1), row.getInt(2)))
        .build();
  }

  private static ItemWriter<Counter> stockWriter(DataSource pool) {
    return new JdbcBatchItemWriterBuilder<Counter>()
        .dataSource(pool)
        .sql("UPDATE t SET n = ? WHERE id = ?")
        .itemPreparedStatementSetter(
            (counter, statement) -> {
              statement.setInt(1, counter.n());
              statement.setLong(2, counter.id());
            })
        .build();
  }

  private static ItemWriter<Counter> bulkWriter(JdbcTemplate jdbc) {
    return chunk -> {
      long[] ids = chunk.getItems().stream().mapToLong(Counter::id).toArray();
      int[] counts = chunk.getItems().stream().mapToInt(Counter::n).toArray();
      jdbc.update(
          "UPDATE t SET n = v.n FROM unnest(?, ?) AS v(id, n)"
              + " WHERE t.id = v.id AND t.id BETWEEN ? AND ?",
          ids,
          counts,
          ids[0],
          ids[ids.length - 1]);
    };
  }

  /** One chunk in each transaction, with its place saved for a restart. */
  private static Tasklet tasklet(JdbcTemplate jdbc) {
    return (contribution, chunk) -> {
      ExecutionContext saved = contribution.getStepExecution().getExecutionContext();
      long first = saved.getLong("first");
      long next = saved.getLong("next", first);
      jdbc.update("UPDATE t SET n = n + 1 WHERE id BETWEEN ? AND ?", next, next + CHUNK - 1);
      saved.putLong("next", next + CHUNK);
      return RepeatStatus.continueIf(next + CHUNK < first + RANGE);
    };
  }

  private static Map<String, ExecutionContext> ranges(JdbcTemplate jdbc) {
    Map<String, ExecutionContext> ranges = new HashMap<>();
    long last = jdbc.queryForObject("SELECT MAX(id) FROM t", Long.class);
    long first = jdbc.queryForObject("SELECT MIN(id) FROM t", Long.class);
    for (; first <= last; first += RANGE) {
      ranges.put("from" + first, new ExecutionContext(Map.of("first", first)));
    }
    return ranges;
  }

  @Bean
  Job job(
      JobRepository repository,
      JdbcTransactionManager transactions,
      DataSource pool,
      JdbcPagingItemReader<Counter> reader) {
    JdbcTemplate jdbc = new JdbcTemplate(pool);
    String way = System.getProperty("way");
    StepBuilder builder = new StepBuilder("range", repository);
    Step range =
        way.equals("tasklet")
            ? builder.tasklet(tasklet(jdbc), transactions).build()
            : builder
                .<Counter, Counter>chunk(CHUNK, transactions)
                .reader(reader)
                .processor(counter -> new Counter(counter.id(), counter.n() + 1))
                .writer(way.equals("bulk") ? bulkWriter(jdbc) : stockWriter(pool))
                .build();
    SimpleAsyncTaskExecutor threads = new SimpleAsyncTaskExecutor();
    threads.setConcurrencyLimit(THREADS);
    Step table =
        new StepBuilder("table", repository)
            .partitioner("range", gridSize -> ranges(jdbc))
            .step(range)
            .taskExecutor(threads)
            .build();
    return new JobBuilder("count", repository).start(table).build();
  }

  public static void main(String[] arguments) throws Exception {
    try (var beans = new AnnotationConfigApplicationContext(SpringBatch.class)) {
      Job job = beans.getBean(Job.class);
      long started = System.nanoTime();
      JobExecution run = beans.getBean(JobLauncher.class).run(job, new JobParameters());
      if (run.getStatus() != BatchStatus.COMPLETED) {
        throw new IllegalStateException(run.toString());
      }
      System.out.println((System.nanoTime() - started) / 1e9);
    }
  }
}
