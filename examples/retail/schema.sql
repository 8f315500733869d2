CREATE SCHEMA IF NOT EXISTS retail;

CREATE TABLE retail.customers (
    account text,
    id text,
    first_name text NOT NULL,
    last_name text NOT NULL,
    email text NOT NULL,
    address jsonb NOT NULL,
    PRIMARY KEY (account, id)
);

CREATE TABLE retail.payment_methods (
    account text,
    user_id text,
    id text,
    source text NOT NULL,
    balance numeric(12, 2) CHECK (balance >= 0),
    brand text,
    last_four text,
    PRIMARY KEY (account, user_id, id),
    FOREIGN KEY (account, user_id) REFERENCES retail.customers ON DELETE CASCADE
);

CREATE TABLE retail.orders (
    account text,
    id text,
    user_id text NOT NULL,
    status text NOT NULL,
    address jsonb NOT NULL,
    fulfillments jsonb NOT NULL DEFAULT '[]',
    cancel_reason text,
    return_items text[],
    return_payment_method_id text,
    exchange_items text[],
    exchange_new_items text[],
    exchange_payment_method_id text,
    exchange_price_difference numeric(12, 2),
    PRIMARY KEY (account, id)
);
CREATE INDEX ON retail.orders (account, user_id);

CREATE TABLE retail.order_items (
    account text,
    order_id text,
    line integer,
    item_id text NOT NULL,
    product_id text NOT NULL,
    name text NOT NULL,
    price numeric(12, 2) NOT NULL,
    options jsonb NOT NULL,
    PRIMARY KEY (account, order_id, line),
    FOREIGN KEY (account, order_id) REFERENCES retail.orders ON DELETE CASCADE
);

CREATE TABLE retail.payments (
    account text,
    order_id text,
    line integer,
    transaction_type text NOT NULL,
    amount numeric(12, 2) NOT NULL,
    payment_method_id text NOT NULL,
    PRIMARY KEY (account, order_id, line),
    FOREIGN KEY (account, order_id) REFERENCES retail.orders ON DELETE CASCADE
);
