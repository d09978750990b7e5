//! Two ends joined to each other.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::io::FromRawFd;
use tokio::io::{unix::AsyncFd, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

pub enum Socket {
    Tcp(TcpStream),
    Udp(UdpSocket),
}

pub fn open_tcp() -> std::io::Result<[Socket; 2]> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let near = std::net::TcpStream::connect(listener.local_addr()?)?;
    let adopt = |stream: std::net::TcpStream| -> std::io::Result<Socket> {
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let stream = TcpStream::from_std(stream)?;
        stream.set_linger(Some(std::time::Duration::ZERO))?;
        Ok(Socket::Tcp(stream))
    };
    Ok([adopt(near)?, adopt(listener.accept()?.0)?])
}

pub fn open_udp() -> std::io::Result<[Socket; 2]> {
    let near = std::net::UdpSocket::bind("127.0.0.1:0")?;
    let far = std::net::UdpSocket::bind("127.0.0.1:0")?;
    for (end, other) in [(&near, &far), (&far, &near)] {
        end.connect(other.local_addr()?)?;
        end.set_nonblocking(true)?;
    }
    Ok([Socket::Udp(UdpSocket::from_std(near)?), Socket::Udp(UdpSocket::from_std(far)?)])
}

impl Socket {
    pub async fn write_all(&mut self, data: &[u8]) {
        match self {
            Socket::Tcp(stream) => stream.write_all(data).await,
            Socket::Udp(socket) => socket.send(data).await.map(drop),
        }
        .expect("a write");
    }

    pub async fn take(&mut self, buffer: &mut [u8], mut size: usize) {
        while size > 0 {
            size -= match self {
                Socket::Tcp(stream) => stream.read(buffer).await,
                Socket::Udp(socket) => socket.recv(buffer).await,
            }
            .expect("a read");
        }
    }
}

/// An end of a pipe or of a Unix socket, which many tasks may write to.
pub struct Shared(AsyncFd<File>);

pub fn open_shared(pipe: bool) -> [&'static Shared; 2] {
    let mut fds = [0; 2];
    let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK;
    let outcome = match pipe {
        true => unsafe { libc::pipe2(fds.as_mut_ptr(), libc::O_NONBLOCK) },
        false => unsafe { libc::socketpair(libc::AF_UNIX, kind, 0, fds.as_mut_ptr()) },
    };
    assert_eq!(outcome, 0, "cannot open another link");
    fds.map(|fd| {
        let end = AsyncFd::new(unsafe { File::from_raw_fd(fd) }).expect("an end");
        &*Box::leak(Box::new(Shared(end)))
    })
}

impl Shared {
    pub async fn write_all(&self, mut data: &[u8]) {
        while !data.is_empty() {
            let mut ready = self.0.writable().await.expect("readiness");
            if let Ok(count) = ready.try_io(|end| end.get_ref().write(data)) {
                data = &data[count.expect("a write")..];
            }
        }
    }

    pub async fn read_exact(&self, buffer: &mut [u8]) {
        let mut done = 0;
        while done < buffer.len() {
            let mut ready = self.0.readable().await.expect("readiness");
            if let Ok(count) = ready.try_io(|end| end.get_ref().read(&mut buffer[done..])) {
                done += count.expect("a read");
            }
        }
    }
}
