package proxy

// Every reply that weir makes up, but for two in package readdress. docs/limits.md lists them all.
const (
	errUnreachable = "-ERR weir: cannot reach Redis\r\n"
	errCertificate = "-ERR weir: refusing to lend its certificate's login to clients\r\n"
	errNotAllowed  = "-DENIED weir: this address is not in the listener's allow list\r\n"
	errMaxClients  = "-ERR max number of clients reached\r\n" // Redis's words, which clients know
	errReadOnly    = "-READONLY weir: the primary has changed\r\n"
	errReplica     = "-READONLY weir: the server is a replica\r\n"

	errNoNotifications = "-ERR weir: maintenance notifications would lead the client around weir\r\n"
)

// A closeReason says why a client's connection ended.
type closeReason uint32

const (
	stillOpen         closeReason = iota
	closedByClient                // or it sent QUIT
	closedByUpstream              // Redis closed the connection, or it broke
	closedProtocol                // Redis closed it after a protocol error
	closedUnreachable             // Redis could not be dialled
	closedDenied
	closedMaxClients
	closedTLS // the handshake failed
	closedDrain
	closedDemoted   // Redis answered READONLY
	closedFailover  // the server is no longer the primary, or left the cluster
	closedLane      // a lane broke under the client's commands
	closedUntracked // replies had to be edited, and could not be paired
)

func (r closeReason) String() string {
	return [...]string{"", "client", "upstream", "protocol", "unreachable", "denied", "max_clients",
		"tls", "drain", "demoted", "failover", "lane", "untracked"}[r]
}
