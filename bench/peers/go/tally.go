// Counting requests, as bench/common/tally.hpp does.
package main

import (
	"fmt"
	"math"
	"math/bits"
	"os"
	"syscall"
	"time"
)

var origin = time.Now()
var begin, end int64

func now() int64         { return int64(time.Since(origin)) }
func sleepUntil(t int64) { time.Sleep(time.Duration(t - now())) }

func cpuTime() int64 {
	var used syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return used.Utime.Nano() + used.Stime.Nano()
}

func larger(a, b int64) int64 {
	if a > b {
		return a
	}
	return b
}

const (
	foreground = iota
	background
	wakeups
)

type client struct {
	last, longestPause, total int64
	counts                    [32 * 32]int64
}

var clients [3][]*client

func newClient(role int) *client {
	c := new(client)
	clients[role] = append(clients[role], c)
	return c
}

func (c *client) answered(due, at, batch int64) {
	if at < begin || at >= end {
		return
	}
	c.longestPause = larger(c.longestPause, at-larger(c.last, begin))
	c.last = at
	value := uint64(larger((at-due)/batch, 0))
	if value >= 1<<36 {
		value = 1<<36 - 1
	}
	shift := bits.Len64(value / 64)
	c.counts[shift*32+int(value>>shift)] += batch
	c.total += batch
}

func (c *client) quantile(share float64) int64 {
	rank, seen := int64(math.Ceil(share*float64(c.total))), int64(0)
	for i, count := range c.counts {
		if seen += count; seen >= rank && seen > 0 {
			shift := larger(int64(i/32), 1) - 1
			return (int64(i)-shift*32)<<shift + 1<<shift/2
		}
	}
	return 0
}

func merged(role int) *client {
	all := new(client)
	for _, c := range clients[role] {
		for i, count := range c.counts {
			all.counts[i] += count
		}
		all.total += c.total
		all.longestPause = larger(all.longestPause, larger(c.longestPause, end-larger(c.last, begin)))
	}
	return all
}

func report(cpus float64) {
	all, woken, seconds := merged(foreground), merged(wakeups), float64(end-begin)/1e9
	fmt.Println(float64(all.total)/seconds, float64(merged(background).total)/seconds,
		all.quantile(0.5), all.quantile(0.9), all.quantile(0.99), all.quantile(0.999),
		all.longestPause, cpus, 0, woken.quantile(0.5), woken.quantile(0.99))
}

func residentBytes() (pages float64) {
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &pages, &pages))
	return pages * float64(os.Getpagesize())
}

// Measures a fixed amount of work, and ends the process.
func reportOnce(withMemory bool, work func()) {
	resident, cpu, began := residentBytes(), cpuTime(), now()
	work()
	took, bytes := now()-began, 0.0
	cpus := float64(cpuTime()-cpu) / float64(took)
	if withMemory {
		bytes = (residentBytes() - resident) / float64(job.count)
	}
	fmt.Println(float64(job.count)*1e9/float64(took), 0, took, took, took, took, took, cpus, bytes, 0, 0)
	os.Exit(0)
}
