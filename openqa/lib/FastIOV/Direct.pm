# What the modules share whose pods drive a device themselves.
package FastIOV::Direct;
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'node_toml';
use Mojo::JSON 'encode_json';

my $LIST = '/etc/cni/fastiov.d/50-fastiov.conflist';

# Pods of both handlers then get their devices from this pool.
sub use_pool ($self, $keys) {
    $self->apply_config(node_toml() . "[[pool]]\nname = 'direct'\ndevice_files = true\n$keys");
    return $self->output_of(qq{sed 's/"type": "fastiov",/& "pool": "direct",/' /run/lab$LIST >$LIST; plain-pods on});
}

sub restore ($self) {
    $self->output_of("labtool remove; plain-pods off; cp /run/lab$LIST $LIST");
    return $self->apply_config(node_toml());
}

sub start_direct ($self, $handler, $script) {
    my $request = encode_json({pods => 1, memory_mib => 128, handler => $handler, image => 'localhost/dpdk:latest', direct => \1, script => $script});
    my $pod = $self->json_of("echo '$request' | labtool burst")->[0];
    $self->expect_equal("the failure under $handler", $pod->{error} // q{}, q{});
    return $pod;
}

1;
