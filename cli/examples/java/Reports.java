import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A service whose method takes long. Stride starts it with a POST, and asks for its end. */
public class Reports {
  /** A real service keeps these in its database, so that each of its instances can answer. */
  private static final Map<String, Call> CALLS = new ConcurrentHashMap<>();

  private static final String FAILED = "{\"code\": 500}";

  private static final class Call extends Thread {
    private volatile String answer;

    @Override
    public void run() {
      try {
        writeReport();
        answer = "{\"code\": 200}";
      } catch (InterruptedException | RuntimeException failure) {
        System.err.println("the report failed: " + failure);
        answer = FAILED;
      }
    }
  }

  private static void writeReport() throws InterruptedException {
    System.err.println("writing a report");
    Thread.sleep(Long.getLong("millis", 20 * 60_000));
  }

  private static Call begin() {
    Call call = new Call();
    call.start();
    return call;
  }

  /** A key that is repeated finds its call again, unless that has failed. */
  private static void post(HttpExchange exchange) throws IOException {
    String key = exchange.getRequestHeaders().getFirst("Idempotency-Key");
    CALLS.compute(key, (same, call) -> call == null || FAILED.equals(call.answer) ? begin() : call);
    exchange.getResponseHeaders().set("Location", "/calls/" + key);
    answer(exchange, 202, "{}");
  }

  private static void ask(HttpExchange exchange) throws IOException {
    Call call = CALLS.get(exchange.getRequestURI().getPath().substring("/calls/".length()));
    if (call == null) {
      answer(exchange, 404, "{}");
    } else if (call.answer != null) {
      answer(exchange, 200, call.answer);
    } else {
      if (exchange.getRequestMethod().equals("DELETE")) {
        call.interrupt();
      }
      exchange.getResponseHeaders().set("Retry-After", "1");
      answer(exchange, 202, "{}");
    }
  }

  private static void answer(HttpExchange exchange, int status, String json) throws IOException {
    byte[] body = json.getBytes(StandardCharsets.UTF_8);
    exchange.getResponseHeaders().set("Content-Type", "application/json");
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }

  /** Listens on loopback, at the port that is given. */
  public static void main(String[] arguments) throws IOException {
    int port = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 8000;
    var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), port);
    var server = HttpServer.create(address, 0);
    server.createContext("/report", Reports::post);
    server.createContext("/calls/", Reports::ask);
    server.start();
    System.err.println("listening on http://127.0.0.1:" + server.getAddress().getPort());
  }
}
