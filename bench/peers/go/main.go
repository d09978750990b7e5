// The Go server of `hearth-bench serve`, which bench/serve/echo.hpp describes.
package main

import (
	"bufio"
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

func answerEach(in io.Reader, out io.Writer) {
	for buffer := make([]byte, 4096); ; {
		if _, err := io.ReadFull(in, buffer[:prefixBytes]); err != nil {
			return
		}
		size := messageSize(buffer)
		if size > len(buffer) {
			buffer = append(buffer, make([]byte, size-len(buffer))...)
		}
		if _, err := io.ReadFull(in, buffer[prefixBytes:size]); err != nil {
			return
		}
		if _, err := out.Write(buffer[:size]); err != nil {
			return
		}
	}
}

func answer(conn net.Conn, reading string) {
	defer conn.Close()
	switch reading {
	case "roomy":
		answerRoomy(conn)
	case "buffered":
		answerEach(bufio.NewReader(conn), conn)
	default:
		answerEach(conn, conn)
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
				go answer(conn, os.Args[3])
			}
		}
	}()
	io.Copy(io.Discard, os.Stdin)
}
