-- The tables that the examples work on. PostgreSQL, MySQL, MariaDB and SQLite all take this file.
CREATE TABLE orders (
    id BIGINT PRIMARY KEY,
    status VARCHAR(20) NOT NULL,
    cents BIGINT NOT NULL,
    fee_cents BIGINT
);
CREATE TABLE invoices (order_id BIGINT PRIMARY KEY, number VARCHAR(20) NOT NULL);

INSERT INTO orders (id, status, cents)
VALUES (1, 'paid', 10000), (2, 'paid', 125), (3, 'open', 5000), (4, 'paid', 999999), (5, 'paid', -700);
