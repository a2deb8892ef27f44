# testpmd returns each of the peer's frames through one VF: in a guest, in a plain container, and in a guest again.
use Mojo::Base 'FastIOV::Direct', -signatures;
use FastIOV::Machine 'peer_mac';

sub run ($self, @) {
    my $pf = $self->json_of('fastiovctl vfs --json')->[0]{pf};
    $self->use_pool("pf = '$pf'\nvfs = 1\nhuge_pages_each = '64MiB'");
    my $frames = 'ip netns exec peer labtool frames ' . $self->output_of('ip netns exec peer ls /sys/class/net | grep -vx lo');
    for my $handler (qw(fastiov runc fastiov)) {
        $self->output_of("systemd-run --quiet --unit offer $frames");
        $self->start_direct($handler, 'forward ' . peer_mac());
        my $mac = $self->json_of('systemctl stop offer; fastiovctl vfs --json')->[0]{mac};
        $self->expect_equal("frames that came back under $handler", $self->output_of("$frames $mac"), 100);
        $self->output_of('labtool remove');
        $self->await_templates;
    }
    $self->restore;
    return;
}

1;
