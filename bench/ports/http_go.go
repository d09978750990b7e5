// The gateway's GET routes on Go's net/http, with the same pool of 64 connections to Redis.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
)

func get(redis *bufio.ReadWriter, key string) ([]byte, error) {
	fmt.Fprintf(redis, "*2\r\n$3\r\nGET\r\n$%d\r\n%s\r\n", len(key), key)
	if err := redis.Flush(); err != nil {
		return nil, err
	}
	line, err := redis.ReadString('\n')
	if err != nil {
		return nil, err
	}
	size, err := strconv.Atoi(strings.TrimSpace(line[1:]))
	if err != nil || size < 0 {
		return nil, fmt.Errorf("Redis said %q", line)
	}
	value := make([]byte, size+2)
	_, err = io.ReadFull(redis, value)
	return value[:size], err
}

func reply(w http.ResponseWriter, contentType string, body []byte) {
	w.Header()["Date"] = nil // the other servers send none
	w.Header().Set("Content-Type", contentType)
	w.Write(body)
}

func main() {
	port := flag.Int("port", 8080, "the port to listen on")
	redisPort := flag.Int("redis-port", 6379, "Redis's, on 127.0.0.1")
	flag.Parse()

	pool := make(chan *bufio.ReadWriter, 64)
	for len(pool) < cap(pool) {
		conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", *redisPort))
		if err != nil {
			log.Fatal(err)
		}
		pool <- bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}

	http.HandleFunc("/health", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, "text/plain", []byte("ok\n"))
	})
	http.HandleFunc("/keys/", func(w http.ResponseWriter, r *http.Request) {
		redis := <-pool
		value, err := get(redis, strings.TrimPrefix(r.URL.Path, "/keys/"))
		pool <- redis
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		reply(w, "application/octet-stream", value)
	})
	log.Fatal(http.ListenAndServe(fmt.Sprintf("127.0.0.1:%d", *port), nil))
}
