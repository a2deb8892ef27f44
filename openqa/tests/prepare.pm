# The node gets the lab's tools from its second disk, and a peer for its pods.
use Mojo::Base 'FastIOV::Test', -signatures;

sub run ($self, @) {
    $self->output_of(<<~'END');
        mkdir /run/lab
        tar -C /run/lab --extract --touch --file /dev/disk/by-id/virtio-lab
        cd /run/lab
        cp -r etc/cni etc/crictl.yaml /etc/
        tar -C lab-extension --create . | bash merge-extension.sh
        END

    # After a reboot, the modules tell from this which version has come up, and from where.
    my $terminal = $self->terminal_settings;
    $self->output_of(<<~"END");
        cat >/root/.bash_profile <<'PROFILE'
        $terminal
        . /etc/os-release
        echo "logged in to \$IMAGE_VERSION; disk \$(lsblk -nrso SERIAL \$(findmnt -nvo SOURCE /) | tail -1);"
        PROFILE
        END

    $self->make_peer;
    # The peer must remember all the pods' MACs.
    $self->output_of(<<~'END');
        echo 1024 >/proc/sys/net/ipv4/neigh/default/gc_thresh1
        tar -xOf /usr/share/fastiov-lab/images/busybox.tar layer.tar | tar -C /var/tmp --extract --strip-components 2 ./bin/busybox
        END
    $self->await_templates;
    $self->keep(census => $self->census);
    return;
}

1;
