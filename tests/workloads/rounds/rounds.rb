# Prints a number and a sum after each pause, until its standard input ends.
def ruby_fibonacci(n)
  n < 2 ? n : ruby_fibonacci(n - 1) + ruby_fibonacci(n - 2)
end

depth, pause_ms = ARGV.map(&:to_i)
$stdout.sync = true
(0..).each do |round|
  # Not puts, which calls writev: some captures trace only write.
  print "#{round} #{round + ruby_fibonacci(depth)}\n"
  break if IO.select([$stdin], nil, nil, pause_ms / 1000.0)
end
