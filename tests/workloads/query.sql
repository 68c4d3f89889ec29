-- Formats, matches, sorts and sums :rows made-up orders, a thousand at a time.
WITH RECURSIVE batch(first) AS (
	SELECT 0 UNION ALL SELECT first + 1000 FROM batch WHERE first + 1000 < :rows
)
SELECT sum((
	WITH RECURSIVE orders(id) AS (
		SELECT first UNION ALL SELECT id + 1 FROM orders WHERE id < first + 999
	)
	SELECT max(total) FROM (
		SELECT printf('customer-%03d', id * 7919 % 251) AS customer, sum(id % 97) AS total
		FROM orders
		WHERE hex(id) NOT LIKE '%3737%'
		GROUP BY customer
	)
)) FROM batch;
