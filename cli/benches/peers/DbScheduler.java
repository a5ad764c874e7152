import com.github.kagkarlsson.scheduler.Scheduler;
import com.github.kagkarlsson.scheduler.task.helper.Tasks;
import com.zaxxer.hikari.HikariDataSource;
import java.time.Duration;
import org.springframework.jdbc.core.JdbcTemplate;

/**
 * A db-scheduler with 10,000 tasks that are due evenly over {@code span} milliseconds from {@code
 * start} on. Each records how late it runs. It works until it is killed.
 */
public class DbScheduler {
  private static final int TASKS = 10_000;
  private static final int THREADS = 25;
  private static final String TABLE =
      """
      CREATE TABLE scheduled_tasks (task_name TEXT, task_instance TEXT, task_data BYTEA,
        execution_time TIMESTAMPTZ NOT NULL, picked BOOLEAN NOT NULL, picked_by TEXT,
        last_success TIMESTAMPTZ, last_failure TIMESTAMPTZ, consecutive_failures INT,
        last_heartbeat TIMESTAMPTZ, version BIGINT NOT NULL, priority SMALLINT,
        PRIMARY KEY (task_name, task_instance));
      CREATE INDEX ON scheduled_tasks (execution_time);
      CREATE INDEX ON scheduled_tasks (last_heartbeat)
      """;
  private static final String FILL =
      """
      INSERT INTO scheduled_tasks (task_name, task_instance, execution_time, picked, version)
      SELECT 'fire', i, to_timestamp((? + i * ? / ?) / 1000.0), false, 1
      FROM generate_series(0, ? - 1) i
      """;
  private static final String RECORD =
      "INSERT INTO fired (late) SELECT 1000 * EXTRACT(EPOCH FROM clock_timestamp()) - ?";

  /** Makes the table, stores the tasks and starts the scheduler. */
  public static void main(String[] arguments) {
    HikariDataSource pool = new HikariDataSource();
    pool.setJdbcUrl(System.getProperty("url"));
    pool.setMaximumPoolSize(THREADS + 3);
    JdbcTemplate database = new JdbcTemplate(pool);
    database.execute(TABLE);
    database.update(FILL, Long.getLong("start"), Long.getLong("span"), TASKS, TASKS);
    database.execute("ANALYZE");
    var task =
        Tasks.oneTime("fire")
            .execute(
                (instance, context) ->
                    database.update(RECORD, context.getExecution().executionTime.toEpochMilli()));
    Scheduler.create(pool, task)
        .threads(THREADS)
        .pollingInterval(Duration.ofMillis(100))
        .pollUsingLockAndFetch(4, 20)
        .build()
        .start();
  }
}
