# At each boot, the node serves itself this release and the next from its third disk.
use Mojo::Base 'FastIOV::Update', -signatures;

sub run ($self, @) {
    $self->output_of(<<~'END');
        cat >/etc/systemd/system/releases.service <<UNIT
        [Unit]
        Wants=dev-disk-by\x2did-virtio\x2dreleases.device
        After=dev-disk-by\x2did-virtio\x2dreleases.device
        [Service]
        Type=forking
        ExecStartPre=mount --mkdir --read-only /dev/disk/by-id/virtio-releases /run/releases
        ExecStart=/var/tmp/busybox httpd -p 127.0.0.1:8080 -h /run/releases
        [Install]
        WantedBy=multi-user.target
        UNIT
        systemctl enable --now releases
        sync
        END
    my $offer = $self->json_of('fastiovctl update check --json ' . $self->source);
    $self->expect_equal('the verdict', $offer->{verdict}, 'available');
    $self->keep(versions => {this => $offer->{running}, next => $offer->{offered}});
    $self->keep(state => $self->node_state);
    return;
}

1;
