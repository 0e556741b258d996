package proxy

// The errors that weir sends in its own name, but for two in package readdress. docs/appendix.md lists them.
const (
	errUnreachable = "-ERR weir: cannot reach Redis\r\n"
	errCertificate = "-ERR weir: refusing to lend its certificate's login to clients\r\n"
	errNotAllowed  = "-DENIED weir: this address is not in the listener's allow list\r\n"
	errMaxClients  = "-ERR max number of clients reached\r\n" // Redis's words, which clients know
	errReadOnly    = "-READONLY weir: the primary has changed\r\n"
	errReplica     = "-READONLY weir: the server is a replica\r\n"

	errNoNotifications = "-ERR weir: maintenance notifications would lead the client around weir\r\n"
)

// errFull is the format of the error for a refused XADD. It starts with Redis's own words, since some clients retry on those alone.
const errFull = "OOM command not allowed when used memory > 'maxmemory'. weir: the stream is at the hard_maxlen of rule %q"
