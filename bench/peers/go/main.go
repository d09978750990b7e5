// The Go peer. bench/common/job.hpp describes its input and output.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
)

type handler struct{ state, compute, think, isClient, insteadOfWalk int64 }

var job struct {
	program                                                  string
	workers, count, hogs, state, work, interval, seed, steps int64
	warmUp, measured                                         int64
	handlers                                                 []handler
}

func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	return value
}

func readJob() {
	in := bufio.NewReader(os.Stdin)
	must(fmt.Fscan(in, &job.program, &job.workers, &job.count, &job.hogs, &job.state, &job.work,
		&job.interval, &job.seed, &job.steps, &job.warmUp, &job.measured))
	for {
		var h handler
		if _, err := fmt.Fscan(in, &h.state, &h.compute, &h.think, &h.isClient, &h.insteadOfWalk); err != nil {
			return
		}
		job.handlers = append(job.handlers, h)
	}
}

var actors []func()

func add(actor func()) { actors = append(actors, actor) }

func main() {
	if len(os.Args) > 1 && os.Args[1] == "--version" {
		fmt.Println("Go", strings.TrimPrefix(runtime.Version(), "go"))
		return
	}
	if len(os.Args) == 4 && os.Args[1] == "serve-as" {
		serve(os.Args[3])
		return
	}
	readJob()
	runtime.GOMAXPROCS(int(job.workers))
	programs[job.program]()
	begin = now() + job.warmUp
	end = begin + job.measured
	for _, actor := range actors {
		go actor()
	}
	sleepUntil(begin)
	cpu, began := cpuTime(), now()
	sleepUntil(end)
	cpus := float64(cpuTime()-cpu) / float64(now()-began)
	time.Sleep(time.Millisecond) // for the last counts to land
	report(cpus)
}
