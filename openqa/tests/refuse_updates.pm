# An update that is unsigned, wrongly signed or truncated, or has no room, is refused with its cause and changes nothing.
use Mojo::Base 'FastIOV::Update', -signatures;

my $DISK = 'lsblk --output PARTLABEL,PARTUUID; ls /boot/EFI/Linux; ls -d /var/lib/fastiov/down* || true';

sub run ($self, @) {
    my $before = $self->output_of($DISK);
    my $fill = 'exec 3>filler; rm filler; fallocate --keep-size --length $(($(df --output=avail . | tail -1) - 20000))K /proc/self/fd/3';
    for (
        ['rm SHA256SUMS.gpg', 'the release is not signed'],
        ['ln -sf /run/releases/stranger.gpg SHA256SUMS.gpg', 'signed by no key that this node trusts'],
        ['uki=$(echo *[0-9].efi); head -c 1M $uki >short; mv short $uki', '.efi: it is truncated'],
        ["cd /boot; $fill", 'the ESP is too full: the update needs'],
        ["cd /var/tmp; $fill", 'the state partition is too full: the update needs'],
      ) {
        my ($spoil, $cause) = @{$_};
        my $copy = 'rm -rf /run/spoilt; mkdir /run/spoilt; cd /run/spoilt; ln -s /run/releases/next/* .';
        $self->expect_refusal("$copy; $spoil", 'fastiovctl update apply /run/spoilt', $cause);
    }
    $self->expect_equal('the disk', $self->output_of($DISK), $before);
    return;
}

1;
