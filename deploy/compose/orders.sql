CREATE TABLE orders (
    id bigint PRIMARY KEY,
    amount numeric(12, 2) NOT NULL,
    interest numeric(16, 5) NOT NULL DEFAULT 0,
    status text NOT NULL
);

INSERT INTO orders (id, amount, status)
SELECT id, 10 + id % 9000 / 100.0, CASE WHEN id % 5 = 0 THEN 'paid' ELSE 'unpaid' END
FROM generate_series(1, 100000) AS id;

ANALYZE orders;
