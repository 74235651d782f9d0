extends RefCounted
## A WebSocket to the server's door, which is opened again whenever it breaks.

const Wire := preload("wire.gd")

const DEFAULT_SERVER := "ws://127.0.0.1:8052/v1"
const _RETRY_MSEC := 100
const _HIGHEST_PORT := 65535
const _ADDRESS := "^(wss?)://([\\w.-]+|\\[[\\da-f:.]+\\]):(\\d+)(/v1)?/?$"
## Room for every call in flight to be refused.
const _INBOUND_BYTES := 1 << 22

## The socket opened. The next request is its first.
signal opened
signal received(response: Dictionary)
## The socket closed, or could not be opened.
signal broke
## Trying again would not help.
signal failed(error: QportError)

var url: String
var is_open := false
## Set if the address or the certificate is unusable.
var error: QportError

var _host: String
var _port: int
var _token: String
var _tls: TLSOptions
var _socket: WebSocketPeer
var _probe: TlsProbe
var _retry_at := 0
var _ever_opened := false
var _greeted := false


## WebSocketPeer does not say why it failed. This tells a refused certificate from a missing server.
class TlsProbe:
	var refused := false
	var _tcp := StreamPeerTCP.new()
	var _tls: StreamPeerTLS

	func _init(host: String, port: int) -> void:
		_tcp.connect_to_host(host, port)

	## Returns whether it has finished.
	func poll(host: String, options: TLSOptions) -> bool:
		if not _tls:
			_tcp.poll()
			if _tcp.get_status() != StreamPeerTCP.STATUS_CONNECTED:
				return _tcp.get_status() != StreamPeerTCP.STATUS_CONNECTING
			_tls = StreamPeerTLS.new()
			_tls.connect_to_stream(_tcp, host, options)
		if _tls.get_status() == StreamPeerTLS.STATUS_HANDSHAKING:
			_tls.poll()
			return false
		refused = _tls.get_status() != StreamPeerTLS.STATUS_CONNECTED
		return true


func _init(server: String, token: String, ca: String) -> void:
	server = _or_variable(server, "QPORT_SERVER")
	ca = _or_variable(ca, "QPORT_CA")
	_token = _or_variable(token, "QPORT_TOKEN")
	var address := server.to_lower() if server else DEFAULT_SERVER
	var parts := RegEx.create_from_string(_ADDRESS).search(address)
	if not parts or parts.get_string(3).to_float() > _HIGHEST_PORT:
		error = QportError.new(
			'The server is "%s", but Godot needs the address of its WebSocket door, such as %s.'
			% [server, DEFAULT_SERVER]
		)
		return
	_host = parts.get_string(2).lstrip("[").rstrip("]")
	_port = parts.get_string(3).to_int()
	var secure := parts.get_string(1) == "wss" or ca != ""
	url = "%s://%s:%d/v1" % ["wss" if secure else "ws", parts.get_string(2), _port]
	if secure:
		_trust(ca)
	elif not _is_loopback():
		error = QportError.new(
			"%s is not a loopback address, so it takes TLS, but QPORT_CA is not set." % _host
		)


func poll() -> void:
	if _probe:
		_poll_probe()
		return
	if not _socket:
		if Time.get_ticks_msec() < _retry_at:
			return
		# Any other failure leaves the socket closed, and may pass.
		if _connect() == ERR_INVALID_PARAMETER:
			failed.emit(QportError.new("Godot cannot use the address %s. Check the server." % url))
			return
	_socket.poll()
	if _socket.get_ready_state() == WebSocketPeer.STATE_CLOSED:
		drop()
		if _tls and not _ever_opened and not OS.has_feature("web"):
			_probe = TlsProbe.new(_host, _port)
		return
	if not is_open and _socket.get_ready_state() == WebSocketPeer.STATE_OPEN:
		is_open = true
		_ever_opened = true
		_greeted = false
		opened.emit()
	while _socket and _socket.get_available_packet_count() > 0:
		received.emit(Wire.decode("WebResponse", _socket.get_packet()))


## A send that fails closes the socket, which the next poll reports.
func send(request: Dictionary) -> void:
	if not _greeted and _token:
		request.token = _token
	_greeted = true
	if _socket.get_ready_state() == WebSocketPeer.STATE_OPEN:
		_socket.put_packet(Wire.encode("WebRequest", request))


## Gives this socket up, and opens another after a moment.
func drop() -> void:
	close()
	_retry_at = Time.get_ticks_msec() + _RETRY_MSEC
	broke.emit()


func close() -> void:
	if _socket:
		_socket.close()
	_socket = null
	is_open = false


func _connect() -> Error:
	_socket = WebSocketPeer.new()
	_socket.inbound_buffer_size = _INBOUND_BYTES
	_socket.outbound_buffer_size = 0  # No limit: the stream bounds what is in flight.
	_socket.heartbeat_interval = 20.0  # Notices a machine that vanished without a word.
	return _socket.connect_to_url(url, _tls)


func _poll_probe() -> void:
	if not _probe.poll(_host, _tls):
		return
	var refused := _probe.refused
	_probe = null
	if refused:
		var message := (
			"TLS failed at %s. The server must run with --secure for this host, " % url
			+ "and QPORT_CA must be the ca.pem of its invite."
		)
		failed.emit(QportError.new(message, "REASON_UNSPECIFIED", "UNAUTHENTICATED"))


func _trust(ca: String) -> void:
	var authority := X509Certificate.new() if ca else null
	if authority and authority.load(ca) != OK:
		error = QportError.new("Cannot read a PEM certificate from %s. Check QPORT_CA." % ca)
	_tls = TLSOptions.client(authority)


func _is_loopback() -> bool:
	if _host.is_valid_ip_address():
		return _host == "::1" or _host.begins_with("127.")
	return _host == "localhost"


func _or_variable(given: String, variable: String) -> String:
	return (given if given else OS.get_environment(variable)).strip_edges()
