//! The Tokio server of `hearth-bench serve`, which bench/serve/echo.hpp describes.

use std::io::Result;
use std::os::unix::io::FromRawFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const PREFIX: usize = 4;

fn message_size(bytes: &[u8]) -> usize {
    PREFIX + u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) as usize
}

async fn answer_roomy(mut stream: TcpStream) -> Result<()> {
    let (mut buffer, mut filled) = (vec![0; 4096], 0);
    loop {
        if filled == buffer.len() {
            buffer.resize(2 * filled, 0);
        }
        match stream.read(&mut buffer[filled..]).await? {
            0 => return Ok(()),
            count => filled += count,
        }
        let mut whole = 0;
        while filled - whole >= PREFIX && filled - whole >= message_size(&buffer[whole..]) {
            whole += message_size(&buffer[whole..]);
        }
        if whole != 0 {
            stream.write_all(&buffer[..whole]).await?;
            buffer.copy_within(whole..filled, 0);
            filled -= whole;
        }
    }
}

async fn accept() -> Result<()> {
    let inherited = unsafe { std::net::TcpListener::from_raw_fd(3) };
    inherited.set_nonblocking(true)?;
    let listener = TcpListener::from_std(inherited)?;
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        tokio::spawn(answer_roomy(stream));
    }
}

fn tokio_version() -> Option<&'static str> {
    let (_, rest) = include_str!("../Cargo.lock").split_once("name = \"tokio\"\nversion = \"")?;
    rest.split('"').next()
}

fn main() {
    if std::env::args().len() != 4 {
        return println!("Tokio {}", tokio_version().expect("Tokio in the lock file"));
    }
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    runtime.spawn(accept());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).expect("its input to end");
    std::process::exit(0);
}
