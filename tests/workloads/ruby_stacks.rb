# ruby_stacks.rb SCENE [SECONDS]: Ruby stacks whose right answer is known.
require "zlib"

def ready
  $stdout.write("ready\n")
  $stdout.flush
end

def busy
  cpu = -> { Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) }
  finish = cpu.call + Float(ARGV[1])
  yield while cpu.call < finish
end

module Mill
  class Stone
    def spin(count)
      count -= 1 while count > 0
    end

    # Enumerable#each_entry is in C, so that each turn enters the interpreter anew.
    def turn(count) = (1..count).each_entry { spin(20) }

    # They share that block, since two compiled copies of it need not be equally fast.
    def heavy = turn(300)
    def light = turn(100)

    def grind = heavy && light
  end

  def self.run
    stone = Stone.new
    stone.grind while true
  end
end

def split
  stone = Mill::Stone.new
  100.times { stone.grind } # for YJIT
  ready
  Mill.run
end

# With <main> and spin, that is 30 frames.
def deep(depth = 28)
  deep(depth - 1) if depth > 1
  stone = Mill::Stone.new
  ready
  stone.spin(30_000) while true
end

class Packer
  def pack = Zlib.deflate(@data ||= Random.bytes(1 << 15) * 4, 9)
end

def squeeze
  packer = Packer.new
  busy { packer.pack }
end

def patient
  ready
  $stdin.gets
  squeeze
end

def forks
  5.times { Process.wait(fork { squeeze }) }
end

def crash
  [1].each { ready; Mill.run }
end

# Each method's memory goes to a later one. Its name tells the line and the callee that it has.
def churn
  $data = Random.bytes(1 << 14)
  busy do
    number = rand(10..59)
    callee = ["Zlib.deflate($data, 1)", "(1..3000).to_a.sum"][number % 2]
    holder = Class.new
    holder.class_eval("def made_#{number}#{"\n" * number}#{callee}\nend", "made.rb", 1)
    holder.new.send("made_#{number}")
    GC.start(full_mark: false) if number % 4 == 0
  end
end

# Notes what Ruby itself takes the stack to be, and stays there.
def rest
  $resting << caller_locations(0).map { [_1.label, _1.path, _1.lineno] }; sleep
end

module Greeting
  def greet
    "abc" =~ /b/
    [[1]].map { |row| row.map { rest } }
  end
end

class Größe
  include Greeting
  def 大小 = greet
  define_method(:defined) { 大小 }

  def self.a_method_with_a_name_that_is_too_long_to_be_kept_in_the_object_itself
    raise "on purpose"
  rescue RuntimeError
    new.defined
  end
end

Late = Class.new do
  @label = "Wrong"
  def evaluate = eval("\n\nrest", binding, "evaluated.rb")
end

def descend(depth) = depth > 0 ? descend(depth - 1) : rest
def in_fiber = [2, 1].sort_by { rest }
def outside_fiber = Fiber.new { in_fiber }.resume
def guarded = Mutex.new.synchronize { catch(:out) { [2, 1].sort { rest } } }

def poses
  require "json"
  $resting = Queue.new
  eval("def lengthy\n#{"  x = rand\n" * 700}  rest\nend", binding, "lengthy.rb")
  scenes = [
    proc { Größe.a_method_with_a_name_that_is_too_long_to_be_kept_in_the_object_itself },
    proc { Late.new.evaluate }, proc { outside_fiber }, proc { guarded }, proc { lengthy },
    proc { descend(900) }, proc { descend(3000) }
  ]
  threads = scenes.map { Thread.new(&_1) }
  File.write("poses.json", JSON.generate(threads.map { $resting.pop }))
  Thread.pass until threads.all?(&:stop?)
  ready
  $stdin.sysread(1)
end

class Reader
  def self.start = [2, 1].sort { new.待つ }

  def 待つ
    ready
    $stdin.sysread(1)
  end
end

def pose = Reader.start

send(ARGV[0])
