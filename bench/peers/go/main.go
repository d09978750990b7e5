// The Go server of `hearth-bench serve`, which bench/serve/echo.hpp describes.
package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"strings"
)

const prefixBytes = 4

func messageSize(bytes []byte) int { return prefixBytes + int(binary.LittleEndian.Uint32(bytes)) }

func answerRoomy(conn net.Conn) {
	defer conn.Close()
	buffer, filled := make([]byte, 4096), 0
	for {
		if filled == len(buffer) {
			buffer = append(buffer, make([]byte, filled)...)
		}
		count, err := conn.Read(buffer[filled:])
		if err != nil {
			return
		}
		filled += count
		whole := 0
		for filled-whole >= prefixBytes && filled-whole >= messageSize(buffer[whole:]) {
			whole += messageSize(buffer[whole:])
		}
		if whole == 0 {
			continue
		}
		if _, err := conn.Write(buffer[:whole]); err != nil {
			return
		}
		filled = copy(buffer, buffer[whole:filled])
	}
}

func main() {
	if len(os.Args) != 4 {
		fmt.Println("Go", strings.TrimPrefix(runtime.Version(), "go"))
		return
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go answerRoomy(conn)
			}
		}
	}()
	io.Copy(io.Discard, os.Stdin)
}
