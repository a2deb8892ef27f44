# The node gets the lab's tools from its second disk, and a peer for its pods.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine 'peer_mac';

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

    # In a namespace of its own, the peer can reach a pod only over the wire. It must remember all their MACs.
    my $mac = peer_mac();
    $self->output_of(<<~"END");
        link=\$(grep -l $mac /sys/class/net/*/address | cut -d/ -f5)
        echo 1024 >/proc/sys/net/ipv4/neigh/default/gc_thresh1
        ip netns add peer
        ip link set \$link netns peer
        ip -n peer address add 198.18.0.1/16 dev \$link
        ip -n peer link set \$link up
        tar -xOf /usr/share/fastiov-lab/images/busybox.tar layer.tar | tar -C /var/tmp --extract --strip-components 2 ./bin/busybox
        while compgen -G '/run/fastiov/templates/wanted/*' || systemctl is-active --quiet fastiov-templates; do sleep 1; done
        END
    $self->keep(census => $self->output_of('bash /run/lab/census.sh'));
    return;
}

1;
