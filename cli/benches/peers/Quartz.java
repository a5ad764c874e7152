import com.zaxxer.hikari.HikariDataSource;
import java.util.Date;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import org.quartz.Job;
import org.quartz.JobBuilder;
import org.quartz.JobDetail;
import org.quartz.JobExecutionContext;
import org.quartz.Scheduler;
import org.quartz.SimpleScheduleBuilder;
import org.quartz.Trigger;
import org.quartz.TriggerBuilder;
import org.quartz.impl.StdSchedulerFactory;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;

/**
 * A clustered Quartz with 10,000 jobs that fire evenly over {@code span} milliseconds from {@code
 * start} on. Each records how late it runs. It works until it is killed.
 */
public class Quartz implements Job {
  private static final int JOBS = 10_000;
  private static final int PERIOD_SECONDS = 86_400;
  private static final int THREADS = 25;
  private static final HikariDataSource POOL = new HikariDataSource();

  @Override
  public void execute(JobExecutionContext firing) {
    new JdbcTemplate(POOL)
        .update(
            "INSERT INTO fired (late) SELECT 1000 * EXTRACT(EPOCH FROM clock_timestamp()) - ?",
            firing.getScheduledFireTime().getTime());
  }

  private static Properties settings() {
    Properties settings = new Properties();
    Map.of(
            "scheduler.instanceId", "AUTO",
            "scheduler.batchTriggerAcquisitionMaxCount", THREADS,
            "threadPool.threadCount", THREADS,
            "jobStore.class", "org.quartz.impl.jdbcjobstore.JobStoreTX",
            "jobStore.driverDelegateClass", "org.quartz.impl.jdbcjobstore.PostgreSQLDelegate",
            "jobStore.isClustered", true,
            "jobStore.acquireTriggersWithinLock", true,
            "jobStore.dataSource", "store")
        .forEach((key, value) -> settings.put("org.quartz." + key, value.toString()));
    Map.of(
            "provider", "hikaricp",
            "driver", "org.postgresql.Driver",
            "URL", POOL.getJdbcUrl(),
            "maxConnections", THREADS + 3)
        .forEach((key, value) -> settings.put("org.quartz.dataSource.store." + key, "" + value));
    return settings;
  }

  /** Makes Quartz's tables, stores the jobs and starts the scheduler. */
  public static void main(String[] arguments) throws Exception {
    POOL.setJdbcUrl(System.getProperty("url"));
    var schema = new ClassPathResource("org/quartz/impl/jdbcjobstore/tables_postgres.sql");
    new ResourceDatabasePopulator(false, true, null, schema).execute(POOL);
    Scheduler scheduler = new StdSchedulerFactory(settings()).getScheduler();
    long start = Long.getLong("start");
    Map<JobDetail, Set<? extends Trigger>> jobs = new HashMap<>();
    for (long job = 0; job < JOBS; job++) {
      Trigger trigger =
          TriggerBuilder.newTrigger()
              .startAt(new Date(start + job * Long.getLong("span") / JOBS))
              .withSchedule(SimpleScheduleBuilder.repeatSecondlyForever(PERIOD_SECONDS))
              .build();
      jobs.put(JobBuilder.newJob(Quartz.class).build(), Set.of(trigger));
      if (jobs.size() == JOBS / 20) {
        scheduler.scheduleJobs(jobs, false);
        jobs.clear();
        new JdbcTemplate(POOL).execute("ANALYZE");
      }
    }
    scheduler.start();
    if (System.currentTimeMillis() > start) {
      System.err.println("the jobs were not stored before the first was due");
      System.exit(1);
    }
  }
}
