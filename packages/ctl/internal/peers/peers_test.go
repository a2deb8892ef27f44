package peers

import (
	"crypto/tls"
	"net"
	"strings"
	"testing"
)

func TestTwoNodesTalkOnlyIfEachAcceptsTheOthersFirstSecret(t *testing.T) {
	for pair, talk := range map[string]bool{"a a": true, "a,b b,a": true, "a b": false, "a,b b": false, "b a,b": false} {
		var configs []*tls.Config
		for secrets := range strings.FieldsSeq(pair) {
			config, err := Config(strings.Split(secrets, ","))
			if err != nil {
				t.Fatal(err)
			}
			configs = append(configs, config)
		}
		listener, err := tls.Listen("tcp", "127.0.0.1:0", configs[1])
		if err != nil {
			t.Fatal(err)
		}
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_, _ = conn.Write([]byte("!"))
				_ = conn.Close()
			}
		}()
		var conn net.Conn
		size := 0
		if conn, err = tls.Dial("tcp", listener.Addr().String(), configs[0]); err == nil {
			size, err = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
		if _ = listener.Close(); size == 1 != talk {
			t.Errorf("with the secrets %s, %d bytes came: %v", pair, size, err)
		}
	}
}
