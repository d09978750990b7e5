// The programs of bench/live/programs.hpp. Goroutines are preempted, so none offers to yield.
package main

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
)

var programs = map[string]func(){
	"handlers":          handlers,
	"tcp-rr":            func() { pairs(openTCP, oneByte, job.state) },
	"udp-rr":            func() { pairs(openUDP, oneByte, job.state) },
	"tbench":            func() { pairs(openTCP, fileServer, job.state) },
	"mixed":             mixed,
	"service":           service,
	"hackbench":         hackbenchOnChannels,
	"hackbench-pipes":   func() { hackbenchOn(openPipe) },
	"hackbench-sockets": func() { hackbenchOn(openUnix) },
	"schbench":          schbench,
	"producer-consumer": producerConsumer,
	"stream":            func() { times(job.count, func() { addStepwise(newArrays(job.state).stream) }) },
	"build":             build,
	"staged":            staged,
	"yield":             func() { times(job.count, func() { addBatches(runtime.Gosched) }) },
	"ping-pong":         pingPong,
	"spawn":             spawn,
	"skynet":            skynet,
	"sleep":             sleep,
	"parked":            parked,
}

const batch = 256

func times(count int64, do func()) {
	for ; count > 0; count-- {
		do()
	}
}

func addLoop(role int, operations int64, step func()) {
	c := newClient(role)
	add(func() {
		for began := now(); ; {
			step()
			at := now()
			c.answered(began, at, operations)
			began = at
		}
	})
}

func addCaller(call func()) {
	c, random := newClient(foreground), newRandom()
	add(func() {
		for due := now(); ; {
			call()
			at := now()
			c.answered(due, at, 1)
			if job.work != 0 {
				compute(job.work)
				at = now()
			}
			if job.interval == 0 {
				due = at
			} else if due += exponential(random, job.interval); due > at {
				sleepUntil(due)
			}
		}
	})
}

func handlers() {
	for _, h := range job.handlers {
		h := h
		c, random, state := newClient(int(1-h.isClient)), newRandom(), newWorkingSet(h.state)
		add(func() {
			for due, hasState := now(), true; ; {
				think := exponential(random, h.think)
				if h.insteadOfWalk != 0 {
					hasState = hasState != (random.Intn(200) == 0)
					if random.Intn(50) == 0 {
						think += 1e6
					}
				}
				if hasState {
					state.walk()
					compute(h.compute)
				} else {
					compute(h.insteadOfWalk)
				}
				done := now()
				c.answered(due, done, 1)
				if h.isClient == 1 && job.interval != 0 {
					due += exponential(random, job.interval)
				} else {
					due = done + think
				}
				sleepUntil(due)
			}
		})
	}
}

type opener func() (io.ReadWriter, io.ReadWriter)

func openTCP() (io.ReadWriter, io.ReadWriter) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near := must(net.Dial("tcp", listener.Addr().String()))
	must(0, near.(*net.TCPConn).SetLinger(0))
	return near, must(listener.Accept())
}

func connOf(fd int) net.Conn {
	file := os.NewFile(uintptr(fd), "")
	defer file.Close()
	return must(net.FileConn(file))
}

func openUDP() (io.ReadWriter, io.ReadWriter) {
	var fds [2]int
	for i := range fds {
		fds[i] = must(syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM, 0))
		must(0, syscall.Bind(fds[i], &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	}
	for i := range fds {
		must(0, syscall.Connect(fds[i], must(syscall.Getsockname(fds[1-i]))))
	}
	return connOf(fds[0]), connOf(fds[1])
}

func openUnix() (io.ReadWriter, io.ReadWriter) {
	fds := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0))
	return connOf(fds[0]), connOf(fds[1])
}

func openPipe() (io.ReadWriter, io.ReadWriter) {
	reader, writer, err := os.Pipe()
	return must(reader, err), writer
}

type exchanges [2]struct{ request, response int }

var oneByte = exchanges{{1, 1}, {1, 1}}
var fileServer = exchanges{{59, 59 + 16384}, {59 + 16384, 55}}

func pairs(open opener, script exchanges, stateBytes int64) {
	times(job.count, func() {
		near, far := open()
		ours, theirs := make([]byte, script[0].response+63), make([]byte, script[0].response+63)
		state, turn := newWorkingSet(stateBytes), 0
		addCaller(func() {
			must(near.Write(ours[:script[turn].request]))
			must(io.ReadAtLeast(near, ours, script[turn].response))
			turn = 1 - turn
		})
		add(func() {
			for turn := 0; ; turn = 1 - turn {
				must(io.ReadAtLeast(far, theirs, script[turn].request))
				state.walk()
				must(far.Write(theirs[:script[turn].response]))
			}
		})
	})
}

func mixed() {
	times(job.hogs, func() { addLoop(background, 1, newWorkingSet(job.state).walk) })
	pairs(openTCP, oneByte, 0)
}

type message = [100]byte

func hackbench(open func() (receive, send func(*message))) {
	times(job.count, func() {
		var outlets []func(*message)
		times(20, func() {
			receive, send := open()
			outlets = append(outlets, send)
			c := newClient(foreground)
			add(func() {
				for m := new(message); ; {
					receive(m)
					c.answered(int64(binary.LittleEndian.Uint64(m[:])), now(), 1)
				}
			})
		})
		times(20, func() {
			add(func() {
				for m := new(message); ; {
					for _, send := range outlets {
						binary.LittleEndian.PutUint64(m[:], uint64(now()))
						send(m)
					}
				}
			})
		})
	})
}

func hackbenchOnChannels() {
	hackbench(func() (receive, send func(*message)) {
		wire := make(chan message, 64)
		return func(m *message) { *m = <-wire }, func(m *message) { wire <- *m }
	})
}

func hackbenchOn(open opener) {
	hackbench(func() (receive, send func(*message)) {
		inlet, outlet := open()
		return func(m *message) { must(io.ReadFull(inlet, m[:])) }, func(m *message) { must(outlet.Write(m[:])) }
	})
}

func service() {
	requests, state := make(chan chan bool, job.count), newWorkingSet(job.state)
	add(func() {
		for reply := range requests {
			state.walk()
			reply <- true
		}
	})
	times(job.count, func() {
		reply := make(chan bool, 1)
		addCaller(func() {
			requests <- reply
			<-reply
		})
	})
}

func schbench() {
	idle := make(chan chan int64, job.count)
	add(func() {
		for worker := range idle {
			worker <- now()
		}
	})
	times(job.count, func() {
		c, w := newClient(foreground), newClient(wakeups)
		wake, matrices := make(chan int64, 1), newArrays(job.state)
		add(func() {
			for {
				idle <- wake
				woken := <-wake
				at := now()
				sleepUntil(at + job.work)
				w.answered(woken, at, 1)
				matrices.multiply()
				c.answered(woken, now(), 1)
			}
		})
	})
}

func producerConsumer() {
	times(job.count, func() {
		lines, full, empty := newWorkingSet(job.state), make(chan bool, 1), make(chan bool, 1)
		addLoop(foreground, 1, func() {
			compute(job.work)
			lines.walk()
			full <- true
			<-empty
		})
		add(func() {
			for range full {
				lines.read()
				empty <- true
			}
		})
	})
}

func addStepwise(piece func()) {
	done := 0
	addLoop(foreground, 1, func() {
		piece()
		if done++; done%20 == 0 {
			sleepUntil(now() + 20e3)
		}
	})
}

func build() {
	times(job.count, func() {
		state := newWorkingSet(job.state)
		addStepwise(func() {
			state.walk()
			compute(job.work)
		})
	})
}

func staged() {
	const waits = 4
	times(job.count, func() {
		random, state := newRandom(), newWorkingSet(job.state)
		addLoop(foreground, 1, func() {
			times(waits, func() { sleepUntil(now() + exponential(random, job.work/waits)) })
			state.walk()
		})
	})
}

func addBatches(operation func()) { addLoop(foreground, batch, func() { times(batch, operation) }) }

func pingPong() {
	times(job.count, func() {
		ping, pong := make(chan int64, 1), make(chan int64, 1)
		addBatches(func() {
			ping <- 1
			<-pong
		})
		add(func() {
			for number := range ping {
				pong <- number
			}
		})
	})
}

func spawn() {
	var group sync.WaitGroup
	repeats, task := larger(1, batch/job.count), group.Done
	addLoop(foreground, repeats*job.count, func() {
		for repeat := repeats; repeat > 0; repeat-- {
			group.Add(int(job.count))
			for i := job.count; i > 0; i-- {
				go task()
			}
			group.Wait()
		}
	})
}

func sumOf(first, size int64) (sum int64) {
	if size <= 1 {
		return first * size
	}
	sums := make(chan int64, 10)
	for i := int64(0); i < 10; i++ {
		from, to := size*i/10, size*(i+1)/10
		go func() { sums <- sumOf(first+from, to-from) }()
	}
	times(10, func() { sum += <-sums })
	return sum
}

func skynet() {
	reportOnce(false, func() {
		if sumOf(0, job.count) != job.count*(job.count-1)/2 {
			panic("a wrong sum")
		}
	})
}

func sleep() {
	times(job.count, func() {
		c := newClient(foreground)
		add(func() {
			for {
				due := now() + job.work
				sleepUntil(due)
				c.answered(due, now(), 1)
			}
		})
	})
}

func parked() {
	reportOnce(true, func() {
		var arrived sync.WaitGroup
		gate := make(chan bool)
		arrived.Add(int(job.count))
		times(job.count, func() {
			go func() {
				arrived.Done()
				<-gate
			}()
		})
		arrived.Wait()
	})
}
