//! Encrypts a driver's connection for it, as neither driver takes a certificate verifier of ours.
//! The driver speaks plaintext to a Unix socket that serves this process only. The tunnel adds
//! the switch to TLS to the login, and then copies bytes until either side closes.
//!
//! The binary log is read through a tunnel too, with or without TLS, as no driver hands its
//! connection over after the login. So is a server's own Unix socket, on which sqlx cannot give a
//! password that the server has not cached.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixListener, UnixStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;

use crate::error::{DbError, DbResult};

pub const KEEPALIVE: Duration = Duration::from_secs(20);

/// `CLIENT_SSL`, within the second byte of the capability flags.
const TLS_FLAG: u8 = 0x08;
/// The request for TLS is this much of the client's first packet.
const TLS_REQUEST_BYTES: usize = 32;
const COPY_BYTES: usize = 64 << 10;
const OK: u8 = 0x00;
const ERROR: u8 = 0xFF;
/// What `caching_sha2_password` answers to a scramble.
const SCRAMBLE_ACCEPTED: &[u8] = &[1, 3];
const PASSWORD_WANTED: &[u8] = &[1, 4];

pub struct Tunnel {
    /// Where the driver is to connect.
    pub socket: String,
    listener: UnixListener,
    _directory: Option<TempDir>,
}

pub struct Server<'a> {
    pub host: &'a str,
    pub port: u16,
    /// A Unix socket in place of the port.
    pub socket: Option<&'a str>,
    pub password: &'a str,
    pub tls: Option<ClientConfig>,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A tunnel whose login has ended. It goes on if this is dropped.
pub struct Relay {
    stop: CancellationToken,
    task: JoinHandle<Box<dyn Stream>>,
}

impl Relay {
    /// Cuts the driver off, which must be awaiting no answer.
    pub async fn into_stream(self) -> DbResult<Box<dyn Stream>> {
        self.stop.cancel();
        self.task.await.map_err(|error| DbError::Connection(error.to_string()))
    }
}

impl Tunnel {
    pub fn listen() -> DbResult<Self> {
        let listening = || {
            // Linux has sockets without a file, which work on a read-only file system too.
            let directory = (!cfg!(target_os = "linux")).then(tempfile::tempdir).transpose()?;
            let socket = match &directory {
                Some(directory) => directory.path().join("tls").display().to_string(),
                None => format!("\0datax-rs-{:x}", fastrand::u128(..)),
            };
            Ok(Self { listener: UnixListener::bind(&socket)?, socket, _directory: directory })
        };
        listening().map_err(|error: io::Error| {
            DbError::Other(format!("cannot open a local socket for TLS ({error})"))
        })
    }

    /// Serves one connection, and returns once its login has ended.
    pub async fn serve(self, server: Server<'_>) -> DbResult<Relay> {
        let mut driver = Packets { stream: self.accept_own_process().await?, sequence: 0 };
        let mut plain = Packets { stream: server.connect().await?, sequence: 0 };
        let greeting = plain.read().await?;
        let is_refused = greeting.first() == Some(&ERROR);
        if !is_refused && server.tls.is_some() && !offers_tls(&greeting) {
            return Err(DbError::TlsNotOffered);
        }
        driver.write(&greeting).await?;
        let stream: Box<dyn Stream> = match server.tls {
            _ if is_refused => plain.stream,
            None => {
                plain.write(&driver.read().await?).await?;
                relay_login(&mut driver, &mut plain, server.socket.and(Some(server.password)))
                    .await?;
                plain.stream
            }
            Some(tls) => {
                let mut login = driver.read().await?;
                let request = login.first_chunk_mut::<TLS_REQUEST_BYTES>();
                let request = request.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?;
                request[1] |= TLS_FLAG;
                plain.write(request).await?;

                // No certificate is valid for a name that TLS cannot spell, nor for this address.
                let name = ServerName::try_from(server.host.to_owned())
                    .unwrap_or(ServerName::IpAddress(Ipv4Addr::UNSPECIFIED.into()));
                let stream = TlsConnector::from(Arc::new(tls)).connect(name, plain.stream).await?;
                let mut encrypted = Packets { stream, sequence: plain.sequence };
                encrypted.write(&login).await?;
                relay_login(&mut driver, &mut encrypted, Some(server.password)).await?;
                Box::new(encrypted.stream)
            }
        };
        let stop = CancellationToken::new();
        let task = tokio::spawn(copy_until_closed(driver.stream, stream, stop.clone()));
        Ok(Relay { stop, task })
    }

    /// The tunnel supplies the password, so nobody else may use it.
    async fn accept_own_process(self) -> io::Result<UnixStream> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            if stream.peer_cred()?.pid() == Some(std::process::id().cast_signed()) {
                return Ok(stream);
            }
        }
    }
}

impl Server<'_> {
    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        if let Some(path) = self.socket {
            return Ok(Box::new(UnixStream::connect(path).await?));
        }
        let stream = TcpStream::connect((self.host, self.port)).await?;
        stream.set_nodelay(true)?;
        let keepalive = socket2::TcpKeepalive::new().with_time(KEEPALIVE);
        socket2::SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        Ok(Box::new(stream))
    }
}

fn offers_tls(greeting: &[u8]) -> bool {
    // After the version come a connection id, eight bytes of nonce, a filler and the flags.
    let after_version = greeting.splitn(2, |&byte| byte == 0).nth(1);
    after_version.and_then(|rest| rest.get(14)).is_some_and(|flags| flags & TLS_FLAG != 0)
}

/// There is no `password` on a network without TLS, where it must not be sent.
async fn relay_login(
    driver: &mut Packets<UnixStream>,
    server: &mut Packets<impl Stream>,
    password: Option<&str>,
) -> io::Result<()> {
    loop {
        let packet = server.read().await?;
        if packet == PASSWORD_WANTED {
            let password =
                password.ok_or(io::Error::other("the server has not cached the login"))?;
            // A driver that knows of no TLS would ask for an RSA key, which the server would take
            // for the password.
            server.write(&[password.as_bytes(), &[0]].concat()).await?;
            driver.write(SCRAMBLE_ACCEPTED).await?;
            continue;
        }
        driver.write(&packet).await?;
        match &packet[..] {
            [OK | ERROR, ..] => return Ok(()),
            SCRAMBLE_ACCEPTED => {}
            _ => server.write(&driver.read().await?).await?,
        }
    }
}

async fn copy_until_closed(
    mut driver: UnixStream,
    server: Box<dyn Stream>,
    stop: CancellationToken,
) -> Box<dyn Stream> {
    let (mut from_driver, mut to_driver) = driver.split();
    let (mut from_server, mut to_server) = tokio::io::split(server);
    // The driver learns of a failure from its closed socket.
    let _ = tokio::select! {
        biased;
        () = stop.cancelled() => Ok(()),
        ended = copy(&mut from_server, &mut to_driver) => ended,
        ended = copy(&mut from_driver, &mut to_server) => ended,
    };
    from_server.unsplit(to_server)
}

/// Like `tokio::io::copy`, whose small buffer would take several calls for each TLS record.
async fn copy(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(COPY_BYTES);
    while from.read_buf(&mut buffer).await? > 0 {
        to.write_all(&buffer).await?;
        to.flush().await?;
        buffer.clear();
    }
    Ok(())
}

/// One side of a login. Each side numbers its own packets, as the server sees more of them.
struct Packets<S> {
    stream: S,
    sequence: u8,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Packets<S> {
    async fn read(&mut self) -> io::Result<Vec<u8>> {
        let [length @ .., sequence] = self.stream.read_u32_le().await?.to_le_bytes();
        self.sequence = sequence.wrapping_add(1);
        let mut payload =
            vec![0; u32::from_le_bytes([length[0], length[1], length[2], 0]) as usize];
        self.stream.read_exact(&mut payload).await?;
        Ok(payload)
    }

    async fn write(&mut self, payload: &[u8]) -> io::Result<()> {
        let mut header = (payload.len() as u32).to_le_bytes();
        header[3] = self.sequence;
        self.sequence = self.sequence.wrapping_add(1);
        self.stream.write_all(&[&header, payload].concat()).await?;
        self.stream.flush().await
    }
}
